import { eventually } from '../../../support/eventually.ts';
import { allFrom, podOf, settledAnswersAt, untilHeld } from '../../harness/answers.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { leaderPod, RELEASE_NAMESPACE } from '../../harness/installation.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { account, service } from '../../harness/workloads.ts';

test('a change of leader changes no home, although a fresh choice would be another', async ({
  namespace,
  consul,
  expect,
}) => {
  const [wiki, clientName] = ['wiki', 'client'].map(namespace.unique);
  await consul.setIntention(clientName, wiki, 'allow');
  await namespace.apply(account(wiki), service('site'), podOf(wiki, 'site'), service('editor'), podOf(wiki, 'editor'));
  const client = await namespace.startPod(clientName);
  await untilHeld(namespace, 'editor');
  expect(await settledAnswersAt(namespace, client, 'site')).toEqual(allFrom('site'));
  await namespace.apply(service(wiki, { selector: { app: 'editor' } }));
  expect(await settledAnswersAt(namespace, client, wiki)).toEqual(allFrom('editor'));

  const load = await namespace.startLoad(client, 'http://site/');
  const editorLoad = await namespace.startLoad(client, `http://${wiki}/`);
  try {
    const { metadata } = await leaderPod(cluster);
    await cluster.kubectl(['delete', 'pod', metadata.name, `--namespace=${RELEASE_NAMESPACE}`]);
    await eventually(() => leaderPod(cluster), PATIENCE);
    // Only a leader that has decided the name's route can hold a new pod of it.
    await namespace.apply(podOf(wiki, 'editor-2', { labels: { app: 'editor' } }));
    expect(await untilHeld(namespace, 'editor-2')).toBe('NotSelected');
  } finally {
    await Promise.all([load.stop(), editorLoad.stop()]);
  }
  expect([new Set(load.answeredBy), load.failures]).toEqual([new Set(['site']), []]);
  expect([editorLoad.answeredBy.filter((pod) => !pod.startsWith('editor')), editorLoad.failures]).toEqual([[], []]);
});
