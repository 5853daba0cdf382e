/** Reads `serve`'s metrics once. Gives the sum of a metric's series, by its name without `consul_injector_`. */
export async function scrape(opsUrl: string) {
  const text = await (await fetch(new URL('/metrics', opsUrl))).text();
  return (name: string) =>
    [...text.matchAll(new RegExp(`^consul_injector_${name}(?:\\{.*\\})? (\\S+)$`, 'gm'))].reduce(
      (sum, [, value]) => sum + Number(value),
      0,
    );
}
