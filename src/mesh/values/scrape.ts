import { isPortNumber } from './ports.ts';

/** The scrape that an object's `prometheus.io/*` annotations ask for. */
export interface AnnouncedScrape {
  port?: number;
}

export function announcedScrape(annotations: Record<string, string> | undefined): AnnouncedScrape | undefined {
  const scrape = annotations?.['prometheus.io/scrape'];
  const port = Number(annotations?.['prometheus.io/port']);
  if (isPortNumber(port) && scrape !== 'false') return { port };
  return scrape === 'true' ? {} : undefined;
}
