//! The docs' examples are true.

use scp_hub::{Auth, Config, Files, Hub};
use serde_json::json;

use crate::support::*;

const README: &str = include_str!("../../README.md");

fn block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_configs_load() {
    for page in [README, include_str!("../../docs/configuration.md")] {
        block(page, "toml").parse::<Config>().unwrap();
    }
}

#[tokio::test]
async fn the_readme_shows_a_real_view() {
    let files = Files::open(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
    let mut client = serve(Hub::builder().auth(Auth::None).backend("files", files))
        .await
        .connect(Transport::Post)
        .await;
    let hints = json!({ "intent": "May I use the trademarks?", "max_tokens": 140 });
    let view = client.call("files__read", json!({ "path": "LICENSE-APACHE", "_scp": hints })).await;
    let shown = block(README, "console").split_once('\n').unwrap().1;
    assert_eq!(text(&view).replace(request_id(&view), "req_r…"), shown);
}
