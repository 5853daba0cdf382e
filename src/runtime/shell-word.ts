/** The text as one word of a POSIX shell, for a command that a user is to paste. */
export const shellWord = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
