import { aclInit } from './acl-init.ts';
import type { Command } from './command.ts';
import { doctor } from './doctor.ts';
import { serve } from './serve.ts';
import { sweep } from './sweep.ts';

export const COMMANDS: Command[] = [serve, aclInit, doctor, sweep];
