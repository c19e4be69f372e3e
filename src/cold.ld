/* Moves the code that a gateway may never run away from the code that it always does.
 *
 * The kernel maps a program 64 KiB or more at a time. With the two mixed, an idle instance would have nearly all of
 * it resident. Each line keeps one feature together, and names crates and modules as symbols spell them: by length
 * in a function's own path, and with `..` in a type's. A name that is missing or out of date costs only memory. */
SECTIONS {
  .text.cold : {
    /* Errors, and other paths that the compiler knows to be rare. */
    *(.text.unlikely.* .text.*annotate_snippets* .text.*addr2line* .text.*gimli* .text.*rustc_demangle*)
    /* Commands other than `serve`, `mcp` and `run`. */
    *(.text.*reeve_tui* .text.*ratatui* .text.*crossterm* .text.*kasuari*)
    *(.text.*5reeve5setup* .text.*reeve..setup* .text.*toml_* .text.*jsonc_parser* .text.*similar*)
    *(.text.*8commands4demo* .text.*commands..demo* .text.*rmcp*)
    *(.text.*schemars* .text.*clap_complete* .text.*clap_mangen* .text.*ocsf*)
    *(.text.*soketto* .text.*jsonrpsee_core*client* .text.*jsonrpsee_client*)
    /* Backends other than the native one. */
    *(.text.*kube* .text.*k8s_openapi* .text.*serde_saphyr* .text.*jsonpath_rust* .text.*pest* .text.*tower*)
    *(.text.*reeve_sandbox*container* .text.*reeve_sandbox*microvm* .text.*reeve_sandbox*carry* .text._ZN3tar* .text.*$tar..*)
    /* What only some configs and requests need. */
    *(.text.*rustls* .text.*webpki* .text._ZN4ring2ec* .text._ZN4ring3rsa* .text.*rcgen* .text.*yasna*)
    *(.text._ZN2h2* .text.*$h2..* .text.*5proto2h2* .text.*proto..h2*)
    *(.text.*hyper_util*client* .text._ZN5hyper6client* .text.*hyper..client*)
    *(.text.*tungstenite* .text.*websocket*)
    *(.text.*brotli* .text.*miniz_oxide* .text.*async_compression* .text.*compression_codecs*)
    *(.text.*regex_automata* .text.*regex_syntax*)
    *(.text.*reeve_proxy*oauth* .text.*reeve_proxy*oidc*)
    *(.text.*aws_s* .text.*prometheus*)
    *(.text.*reeve_advisor*rules* .text.*reeve_advisor*agent* .text.*reeve_advisor*held* .text.*reeve_advisor*proposals*)
  }
} INSERT AFTER .text;
