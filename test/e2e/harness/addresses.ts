/** These exist only inside a cluster's own network namespace, so every run uses the same ones. */
export const NODE_IP = '10.250.0.1';
export const POD_CIDR = '10.244.0.0/22';
/** Pods have an IPv6 address too, so that its redirection can be tested. Services have none. */
export const POD_CIDR_V6 = 'fd00:244::/64';
export const SERVICE_CIDR = '10.96.0.0/16';
export const API_SERVICE_IP = '10.96.0.1';
export const API_SERVER = `https://${NODE_IP}:6443`;

/** No such registry exists: images are loaded straight into the node. */
export const REGISTRY = 'e2e.test';
export const PAUSE_IMAGE = `${REGISTRY}/pause:1`;
/** BusyBox, and `app` of app.ts, which serves on port 8080 unless told otherwise. */
export const APP_IMAGE = `${REGISTRY}/app:1`;
