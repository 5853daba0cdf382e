{{/* Helm hands `global` to every chart of a release. This is the part that is meant for this one, as JSON. */}}
{{- define "injector.global" -}}
{{- $global := deepCopy (default dict .Values.global) }}
{{- range .Values.ignoredGlobals }}
{{- $keys := splitList "." . }}
{{- $parent := $global }}
{{- range initial $keys }}{{ $parent = ternary (get $parent .) dict (kindIs "map" (get $parent .)) }}{{ end }}
{{- $_ := unset $parent (last $keys) }}
{{- end }}
{{- range $group := list "acls" "tls" }}
{{- if not (kindIs "map" (default dict (get $global $group))) }}
{{- fail (printf "global.%s is %s, but consul-k8s's is a map of values. %s" $group (toJson (get $global $group)) (include "injector.ignoreAdvice" (print "global." $group))) }}
{{- end }}
{{- $_ := set $global $group (default dict (get $global $group)) }}
{{- end }}
{{- toJson $global }}
{{- end }}

{{/* Takes the path of a refused value. Empty unless that is under `global`. */}}
{{- define "injector.ignoreAdvice" -}}
{{- if hasPrefix "global." . -}}
If it is meant for another chart of this release, add {{ trimPrefix "global." . | quote }} to ignoredGlobals.
{{- end }}
{{- end }}

{{/* Not empty if Consul has ACLs on. */}}
{{- define "injector.hasAcls" -}}
{{- if or .Values.acls.enabled (include "injector.global" . | fromJson).acls.manageSystemACLs }}true{{ end }}
{{- end }}

{{/* The flags that put the namespace into each name, if that is asked for. */}}
{{- define "injector.namespaceFlags" -}}
{{- if (include "injector.global" . | fromJson).enableConsulNamespaces }}
- --enable-consul-namespaces
- --flat-namespace={{ .Release.Namespace }}
{{- end }}
{{- end }}

{{/* Not empty if the ACL Job is installed. */}}
{{- define "injector.hasAclJob" -}}
{{- if and (include "injector.hasAcls" .) .Values.acls.init.enabled }}true{{ end }}
{{- end }}

{{/*
A Secret that may be named by our value or by consul-k8s's, as YAML. Takes (list ourPath ours ourDefault theirPath
theirs). Where both differ from our default, they must agree.
*/}}
{{- define "injector.eitherSecret" -}}
{{- $secret := deepCopy (index . 1) }}
{{- range $field, $default := index . 2 }}
{{- $ours := get $secret $field }}
{{- with get (default dict (index $ 4)) $field }}
{{- if and $ours (not (has $ours (list $default .))) }}
{{- fail (printf "%s.%s is %q, but %s.%s is %q; remove one of them" (index $ 0) $field $ours (index $ 3) $field .) }}
{{- end }}
{{- $_ := set $secret $field . }}
{{- end }}
{{- end }}
{{- toYaml $secret }}
{{- end }}

{{/* The Secret that holds Consul's management token, as YAML. With our own servers, its default name is consul-k8s's. */}}
{{- define "injector.bootstrapToken" -}}
{{- $default := dict "secretName" "consul-bootstrap-acl-token" "secretKey" "token" }}
{{- $theirs := (include "injector.global" . | fromJson).acls.bootstrapToken }}
{{- $secret := include "injector.eitherSecret" (list
  "acls.init.bootstrapToken" .Values.acls.init.bootstrapToken $default "global.acls.bootstrapToken" $theirs
) | fromYaml }}
{{- if and (include "injector.hasServers" .) (eq $secret.secretName $default.secretName) (not ($theirs).secretName) }}
{{- $_ := set $secret "secretName" (print (include "injector.consulFullname" .) "-bootstrap-acl-token") }}
{{- end }}
{{- toYaml $secret }}
{{- end }}
