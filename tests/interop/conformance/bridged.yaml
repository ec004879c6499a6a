# These answer under the key "user_name". A legacy server's request has no key for the hub to keep.
server:
  - input-required-result-basic-elicitation
  - input-required-result-ignore-extra-params
