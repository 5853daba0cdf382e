# With values that others make needless.
global:
  tls: {enabled: true, enableAutoEncrypt: true, caCert: {secretName: ca}, serverAdditionalDNSSANs: [consul.example.com]}
  gossipEncryption: {secretKey: text}
  metrics: {enabled: true}
server:
  serverCert: {secretName: certificate}
  secretKeeper: {certLifetime: 720h}
  exposeService: {enabled: true, nodePort: {https: 30501}}
client: {enabled: true}
ui: {metrics: {enabled: false, baseURL: "http://prometheus.monitoring"}}
