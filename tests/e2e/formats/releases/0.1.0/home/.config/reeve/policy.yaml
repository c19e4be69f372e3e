# What is allowed. Anything else is refused, as is a tool that a server adds later. An edit applies within a second.
#
# `rules` allow. `ask_rules` hold a call until you answer in `reeve tui`, or with `reeve approve ID`. A rule can also
# look at arguments, and `deny_rules` come before all others:
#   rules:
#     - allow: { tool: write_file, arguments: { path: { under: /srv/docs } } }
#   deny_rules:
#     - { tool: "*", arguments: { "**": { path_glob: "**/.env" } } }
# A tool that is in `ask_rules` too is still held, so take it out there.
version: 1

tool_policies:
  notes:
    ask_rules:
      - { tool: announce }                               # Announces a changed list, or an updated resource
      - { tool: ask }                                    # Sends a request, declared or not
      - { tool: confirm_delete }                         # Asks the user
      - { tool: echo }                                   # Says its text
      - { tool: emit }                                   # Sends text as a message, with $ID replaced
      - { tool: exit }                                   # Ends the process without an answer
      - { tool: exotic }                                 # Has unknown fields here, in its question and in its result
      - { tool: failing_job }                            # Ends in a tool error
      - { tool: greet }                                  # Never runs as a task
      - { tool: leak }                                   # Gives away an environment variable
      - { tool: multi_input }                            # Asks the user two things at once
      - { tool: protocol_error_job }                     # Ends in a JSON-RPC error
      - { tool: regional }                               # Says its argument, which is also a header
      - { tool: repeat }                                 # Says its text many times
      - { tool: slow_compute }                           # Waits, then says its label
      - { tool: slow_sampling }                          # Asks the model
      - { tool: sum }                                    # Adds
      - { tool: test_audio_content }                     # Returns a sound
      - { tool: test_elicitation }                       # Asks the user
      - { tool: test_elicitation_sep1034_defaults }      # Shows a form with defaults
      - { tool: test_elicitation_sep1330_enums }         # Shows a form with each kind of choice
      - { tool: test_embedded_resource }                 # Returns a resource
      - { tool: test_error_handling }                    # Fails
      - { tool: test_image_content }                     # Returns an image
      - { tool: test_input_required_result_capabilities }  # Asks whatever the client can answer
      - { tool: test_input_required_result_elicitation }  # Asks the user
      - { tool: test_input_required_result_list_roots }  # Asks for the roots
      - { tool: test_input_required_result_multi_round }  # Asks two things in turn
      - { tool: test_input_required_result_multiple_inputs }  # Asks three things at once
      - { tool: test_input_required_result_request_state }  # Asks the user, and needs its state back
      - { tool: test_input_required_result_sampling }    # Asks the model
      - { tool: test_input_required_result_tampered_state }  # Asks the user, and needs its state back
      - { tool: test_logging_tool }                      # Logs at levels debug and error
      - { tool: test_missing_capability }                # Needs a client that can sample
      - { tool: test_multiple_content_types }            # Returns text, an image and a resource
      - { tool: test_reconnection }                      # Closes its event stream, and answers when the client resumes
      - { tool: test_sampling }                          # Asks the model
      - { tool: test_simple_text }                       # Returns text
      - { tool: test_streaming_elicitation }             # Asks the user
      - { tool: test_tool_with_logging }                 # Logs three times at level info
      - { tool: test_tool_with_progress }                # Reports progress three times
      - { tool: test_tool_with_task }                    # Asks the user, then starts a task
      - { tool: test_trigger_prompt_change }             # Announces that the prompts changed
      - { tool: test_trigger_tool_change }               # Announces that the tools changed
      - { tool: wait }                                   # Reports progress, then waits for a file to exist
      - { tool: whoami }                                 # Describes this process, and the client as it sees it
      - { method: prompts/get }
      - { method: resources/read }
