//! The embedded backend.

use std::fs;

use scp_hub::{Auth, Files, Hub};
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

/// Serves `served/`, beside which lies a file that must stay out of reach.
async fn served_folder() -> (TempDir, Client) {
    let top = tempfile::tempdir().unwrap();
    for (path, content) in [
        ("outside.txt", "secret".as_bytes()),
        ("served/.gitignore", b"build/\r\n*.key\r\n!.env\r\n"),
        ("served/.env", b"secret"),
        ("served/.hidden/note.txt", b"secret"),
        ("served/build/out.txt", b"secret"),
        ("served/src/id.key", b"secret"),
        ("served/src/main.rs", b"\xef\xbb\xbffn main() {\r\n    // no secret here\r\n}"),
        ("served/image.bin", b"\xff\xfesecret"),
    ] {
        let path = top.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let files = Files::open(top.path().join("served")).unwrap();
    let hub = serve(Hub::builder().auth(Auth::None).backend("files", files)).await;
    (top, hub.connect(Transport::ModernPost).await)
}

async fn assert_unreachable(client: &mut Client, path: &str) {
    for (tool, arguments) in [
        ("files__read", json!({ "path": path })),
        ("files__list", json!({ "path": path })),
        ("files__grep", json!({ "path": path, "pattern": "" })),
    ] {
        assert!(
            error_text(&client.call(tool, arguments).await).contains("isn't served"),
            "{tool} {path}"
        );
    }
}

#[tokio::test]
async fn it_reads_lists_and_searches() {
    let (top, mut client) = served_folder().await;
    for path in
        ["src/main.rs".into(), "./src/../src/main.rs".into(), top.path().join("served/src/main.rs")]
    {
        assert_eq!(
            text(&client.call("files__read", json!({ "path": path })).await),
            "\u{feff}fn main() {\r\n    // no secret here\r\n}"
        );
    }
    assert_eq!(
        text(&client.call("files__list", json!({})).await),
        "image.bin\nsrc/\nsrc/main.rs\n"
    );
    assert_eq!(text(&client.call("files__list", json!({ "depth": 1 })).await), "image.bin\nsrc/\n");
    assert_eq!(text(&client.call("files__list", json!({ "path": "src" })).await), "src/main.rs\n");
    let found = client.call("files__grep", json!({ "pattern": "secret|^fn" })).await;
    assert_eq!(text(&found), "src/main.rs:1:fn main() {\nsrc/main.rs:2:    // no secret here\n");
    assert!(
        client
            .tools()
            .await
            .iter()
            .filter(|tool| tool["name"].as_str().unwrap().starts_with("files"))
            .all(|tool| tool["annotations"]["readOnlyHint"] == true)
    );
}

#[tokio::test]
async fn bad_arguments_name_their_cause() {
    let (_top, mut client) = served_folder().await;
    for (tool, arguments, cause) in [
        ("files__read", json!({ "path": "image.bin" }), "UTF-8"),
        ("files__read", json!({ "path": "src" }), "isn't a file"),
        ("files__read", json!({}), "missing field `path`"),
        ("files__grep", json!({ "pattern": "(" }), "unclosed group"),
    ] {
        assert!(error_text(&client.call(tool, arguments).await).contains(cause), "{cause}");
    }
}

#[tokio::test]
async fn hidden_ignored_and_outside_files_look_missing() {
    let (top, mut client) = served_folder().await;
    let outside = top.path().join("outside.txt");
    for path in [
        "nope",
        ".env",
        ".hidden/note.txt",
        "build",
        "build/out.txt",
        "src/id.key",
        "..",
        "../outside.txt",
        "../served/src/main.rs",
        ".hidden/../src/main.rs",
        outside.to_str().unwrap(),
        "a\0b",
    ] {
        assert_unreachable(&mut client, path).await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_symlink_reaches_only_what_is_served() {
    let (top, mut client) = served_folder().await;
    for (link, target) in [
        ("out", "../outside.txt"),
        ("up", ".."),
        ("env", ".env"),
        ("built", "build"),
        ("link.key", "src/main.rs"),
        ("main", "src/main.rs"),
    ] {
        std::os::unix::fs::symlink(target, top.path().join("served").join(link)).unwrap();
    }
    for path in ["out", "up/outside.txt", "env", "built/out.txt"] {
        assert_unreachable(&mut client, path).await;
    }
    assert!(text(&client.call("files__read", json!({ "path": "main" })).await).contains("fn main"));
    assert_eq!(
        text(&client.call("files__list", json!({})).await),
        "image.bin\nmain\nsrc/\nsrc/main.rs\n"
    );
}
