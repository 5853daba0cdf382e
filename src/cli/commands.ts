import { aclInit } from './acl-init.ts';
import type { Command } from './command.ts';
import { sweep } from './sweep.ts';

export const COMMANDS: Command[] = [aclInit, sweep];
