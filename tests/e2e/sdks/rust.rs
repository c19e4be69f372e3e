//! Carries out a plan with rmcp.

#![allow(deprecated, reason = "sampling is deprecated, and still has to be relayed")]

use rmcp::model::{ClientInfo, CreateMessageRequestParams, CreateMessageResult, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, from_value, json};

use crate::support::{LEGACY, http, in_time};

struct Sampler;

impl ClientHandler for Sampler {
    fn get_info(&self) -> ClientInfo {
        let info = json!({"name": "rmcp", "version": "1"});
        from_value(json!({"protocolVersion": LEGACY, "capabilities": {"sampling": {}}, "clientInfo": info}))
            .unwrap()
    }

    async fn create_message(
        &self,
        _: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        Ok(from_value(
            json!({"role": "assistant", "model": "test", "content": {"type": "text", "text": "sampled"}}),
        )
        .unwrap())
    }
}

pub(super) async fn carry_out(plan: &Value) -> Value {
    let lifecycle = match plan["modern"] == true {
        true => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
        false => ClientLifecycleMode::Initialize,
    };
    let client = if let Some(url) = plan["url"].as_str() {
        let config = StreamableHttpClientTransportConfig::with_uri(url);
        let transport = StreamableHttpClientTransport::with_client(http::agent(None), config);
        in_time("the handshake", Sampler.serve_with_lifecycle(transport, lifecycle)).await
    } else {
        let words: Vec<String> = from_value(plan["command"].clone()).unwrap();
        let mut command = tokio::process::Command::new(&words[0]);
        command.args(&words[1..]);
        let (transport, _) =
            TokioChildProcess::builder(command).stderr(std::process::Stdio::null()).spawn().unwrap();
        in_time("the handshake", Sampler.serve_with_lifecycle(transport, lifecycle)).await
    };
    let client = client.unwrap();

    let tools: Vec<_> = in_time("the list", client.list_all_tools())
        .await
        .unwrap()
        .into_iter()
        .map(|tool| tool.name)
        .collect();
    let mut results = Vec::new();
    for call in plan["calls"].as_array().unwrap() {
        let result = in_time("a call", client.call_tool(from_value(call.clone()).unwrap())).await.unwrap();
        let text: String =
            result.content.iter().filter_map(|block| block.as_text()).map(|block| &*block.text).collect();
        results.push(json!({"failed": result.is_error == Some(true), "text": text}));
    }
    let revision = client.peer_info().unwrap().protocol_version.clone();
    client.cancel().await.unwrap();
    json!({"revision": revision, "tools": tools, "results": results})
}
