//! The harness's client and the fixture agree without Reeve between them, so other tests' failures are Reeve's.

use serde_json::json;

use crate::support::{Client, ERAS, Rig, Wire};

#[tokio::test]
async fn the_client_reaches_the_fixture_directly() {
    for era in ERAS {
        let rig = Rig::new();
        let server = rig.fixture("a").revisions(&[era]).over(Wire::Http).await;
        let client = Client::http(&server.url()).revision(era).connect().await;

        assert_eq!(client.call("sum", json!({"a": 1, "b": 2})).await.text(), "3");
        assert!(client.call("test_sampling", json!({"prompt": "?"})).await.text().contains("sampled"));
        assert_eq!(client.questions().len(), 1);
        assert_eq!(server.calls_of("sum").len(), 1);
        assert!(server.calls_of("echo").is_empty());

        client.watch(&[]).await;
        client.call("announce", json!({"list": "tools"})).await;
        client.notified("notifications/tools/list_changed").await;
    }
}
