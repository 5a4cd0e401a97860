#!/bin/bash
# An admission webhook, for one connection at a time. It labels what it admits; with CONFLICT set, it first refuses
# one real write as a ResourceQuota does that is being updated.
coproc openssl s_server -quiet -accept 8443 -cert /tls/tls.crt -key /tls/tls.key
patch=$(base64 -w0 <<<'[{"op": "add", "path": "/metadata/labels/admitted", "value": "yes"}]')
while IFS=$': \r' read -r -u "${COPROC[0]}" name value _; do
  [[ $name != Content-Length ]] || length=$value
  [[ -z $name ]] || continue
  read -r -N "$length" -u "${COPROC[0]}" review
  response='{allowed: true, patchType: "JSONPatch", patch: "'$patch'"}'
  if [[ ${CONFLICT:-} && $(jq .request.dryRun <<<"$review") != true ]]; then
    response='{allowed: false, status: {code: 409, message: "Operation cannot be fulfilled on resourcequotas \"q\""}}'
    CONFLICT=''
  fi
  answer=$(jq -c "{apiVersion, kind, response: ({uid: .request.uid} + $response)}" <<<"$review")
  printf 'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s' \
    "${#answer}" "$answer" >&"${COPROC[1]}"
done
