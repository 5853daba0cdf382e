import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { podWith, reviewOf } from '../../support/injection.ts';
import {
  crowd,
  denseReview,
  outcomeOf,
  REVIEW_LIMITS,
  SLOW_CLIENTS,
  startCappedWebhook,
  type Webhook,
} from '../../support/review-limits.ts';

const ordinary = reviewOf(podWith());
let webhook: Webhook;
let slowAnswers: Promise<string>[];
beforeAll(async () => {
  webhook = await startCappedWebhook();
  // Begun now, so that their ten seconds pass during the other tests.
  slowAnswers = SLOW_CLIENTS.map(({ call }) => call(webhook));
});
afterAll(() => webhook.stop());

const outcomeFor = async (review: unknown) => outcomeOf(await webhook.review(review));

describe('with its heap capped, the webhook refuses and lives on', () => {
  it.each(REVIEW_LIMITS)('$what: takes $most and no more', async ({ most, reviewWith, refusal }) => {
    expect(await outcomeFor(reviewWith(most))).toBe('injected');
    expect(await outcomeFor(reviewWith(most + 1))).toMatch(refusal);
    expect(await outcomeFor(ordinary)).toBe('injected');
  });

  it('dense reviews at once, that together would not fit', async () => {
    const review = denseReview(499_000);
    const outcomes = await Promise.all(Array.from({ length: 10 }, () => outcomeFor(review)));
    expect(new Set(outcomes)).toEqual(new Set(['injected']));
  });

  it('large reviews past their budget', async () => {
    const leave = await crowd.uploads(webhook);
    await eventually(async () => expect(await outcomeFor(denseReview(50_000))).toMatch(/^429 too many large reviews/));
    expect(await outcomeFor(ordinary)).toBe('injected');
    leave();
    await eventually(async () => expect(await outcomeFor(denseReview(50_000))).toBe('injected'));
  });

  it.each(SLOW_CLIENTS)('$what', async (client) => {
    expect(await slowAnswers[SLOW_CLIENTS.indexOf(client)]).toMatch(client.answer);
    expect(await outcomeFor(ordinary)).toBe('injected');
  });

  it('connections past 2,048', async () => {
    const leave = await crowd.connections(webhook);
    await expect(outcomeFor(ordinary)).rejects.toMatchObject({ code: 'ECONNRESET' });
    await eventually(() => expect(webhook.logs()).toContainEqual(expect.objectContaining({ most: 2048 })));
    leave();
    await eventually(async () => expect(await outcomeFor(ordinary)).toBe('injected'));
  });
});
