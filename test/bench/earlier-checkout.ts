/** The folder of the release that a case compares this one with. */
export function earlierCheckout() {
  const { EARLIER_CHECKOUT } = process.env;
  if (!EARLIER_CHECKOUT)
    throw new Error('set EARLIER_CHECKOUT to a checkout of an earlier release, after npm ci there');
  return EARLIER_CHECKOUT;
}
