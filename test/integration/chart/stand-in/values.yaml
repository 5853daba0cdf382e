global:
  peering: {enabled: false}
  crds: {consulapi: {enabled: false}}
connectInject: {enabled: true}
syncCatalog: {enabled: false}
