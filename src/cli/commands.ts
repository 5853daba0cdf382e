import { aclInit } from './acl-init.ts';
import type { Command } from './command.ts';

export const COMMANDS: Command[] = [aclInit];
