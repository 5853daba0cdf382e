/** Something that catalog sync leaves out, and why. Events, `status` and `doctor` all give the same words. */
export interface Omission {
  reason: 'InvalidAnnotation' | 'NameConflict' | 'NotSynced' | 'PartlySynced' | 'SyncFailed';
  message: string;
  /** False where nothing that the user asked for is lost. */
  isWarning: boolean;
}

export const problem = (reason: Omission['reason'], message: string): Omission => ({
  reason,
  message,
  isWarning: true,
});
export const note = (reason: Omission['reason'], message: string): Omission => ({ reason, message, isWarning: false });
