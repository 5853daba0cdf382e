import { readdirSync, readFileSync } from 'node:fs';

/** CPU time of all of a process's threads so far, in microseconds. Linux only. */
export function cpuMicros(pid: number) {
  const onCpuNs = (task: string) => Number(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8').split(' ')[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + onCpuNs(task), 0) / 1000;
}

/** `VmRSS` is resident memory now, and `VmHWM` its peak. */
export function memoryMiB(pid: number, field: 'VmRSS' | 'VmHWM' = 'VmRSS') {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024;
}

export function percentile(values: number[], fraction: number) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * fraction))];
}
