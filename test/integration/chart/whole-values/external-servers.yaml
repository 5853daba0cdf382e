# For servers that run elsewhere.
global:
  enabled: false
  name: consul
  domain: mesh
  gossipEncryption: {secretName: gossip, secretKey: key}
  tls: {enabled: true, enableAutoEncrypt: true, caCert: {secretName: ca}}
server: {enabled: false, replicas: 3}
externalServers:
  enabled: true
  hosts: [consul.example.com]
  httpsPort: 443
  grpcPort: 8503
  tlsServerName: server.dc1.consul
  skipServerWatch: true
  k8sAuthMethodHost: https://kubernetes.example.com
