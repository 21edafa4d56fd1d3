//! The archives in tests/data/ytclone, which ytclone itself wrote.

use std::path::{Path, PathBuf};

use serde_json::Value;
use ytferry_archive::{Cipher, Identity, Kind, Settings, names, sha256};
use ytferry_model::ypath;
use ytferry_model::yson::Node;

use super::{ENCRYPTED, Site};
use crate::support::{node, rows};

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/ytclone").join(name)
}

/// By their paths below `root`.
fn files(root: &Path) -> Vec<String> {
    let below = |entry: std::fs::DirEntry| match entry.file_name().into_string().unwrap() {
        name if entry.path().is_dir() => files(&entry.path()).iter().map(|rest| format!("{name}/{rest}")).collect(),
        name => vec![name],
    };
    std::fs::read_dir(root).unwrap().flat_map(|entry| below(entry.unwrap())).collect()
}

#[test]
fn each_is_restored_as_expected_from_any_prefix() {
    let site = Site::new();
    for (folder, source, keys) in [
        ("yson", "awkward", ""),
        ("skiff", "awkward", ""),
        ("multipart", "parts", ""),
        ("encrypted", "subset", ENCRYPTED),
    ] {
        for key in files(&data(folder)) {
            site.s3.put(&format!("moved/{folder}/{key}"), std::fs::read(data(folder).join(&key)).unwrap());
        }
        let root = ypath::Path::new(format!("//home/{folder}"));
        site.restore_from(&format!("s3://bucket/moved/{folder}/home/{source}"), root.as_str(), keys).succeeds();

        let expected = data(&format!("expected/home/{source}"));
        let nodes: Vec<_> =
            files(&expected).iter().filter_map(|file| Some(file.strip_suffix(".node.yson")?.to_owned())).collect();
        assert!(nodes.len() >= 2);
        for key in nodes {
            let path = key.split('/').fold(root.clone(), |path, step| path.child(names::decode(step).unwrap()));
            let read = |suffix| std::fs::read(expected.join(format!("{key}.{suffix}"))).unwrap();
            let text = |suffix| String::from_utf8(read(suffix)).unwrap();
            let mut attributes = node(&text("node.yson")).into_map().unwrap();
            let user = attributes.remove("user_attributes").and_then(Node::into_map).unwrap();
            for (name, value) in attributes.iter().chain(user.iter()) {
                assert_eq!(&site.cluster.get(path.attribute(name).as_str()), value, "{path}/@{name}");
            }
            match attributes.get("type").and_then(Node::as_str).unwrap() {
                "table" => assert_eq!(site.cluster.read_table(path.as_str()), rows(&text("rows.yson")), "{path}"),
                "file" => assert_eq!(site.cluster.read_file(path.as_str()), read("bytes"), "{path}"),
                "document" => assert_eq!(site.cluster.get(path.attribute("value").as_str()), node(&text("value.yson"))),
                _ => {}
            }
        }
    }
    assert_eq!(site.cluster.get("//home/yson/schemaless/@schema_mode"), "weak".into());
    site.restore_from("s3://bucket/moved/skiff/home/awkward", "//home/skiff", "").succeeds();
    site.command("verify spec.yson --rows").succeeds();
    site.restore_from("s3://bucket/moved/yson/home/awkward", "//home/c", "preserve=[acl]").fails(1, "saved no ACL");
}

#[test]
fn fingerprints_and_key_ids_are_ytclones() {
    let settings = Settings {
        cluster: "http://yt.example".into(),
        compression_level: 3,
        part_size: 256 << 20,
        encryption: None,
        transforms: None,
    };
    for (kind, expected) in [
        (Kind::MapNode, "b73ba1665ffc5c696bfa4b8102541c3197bcfa09346b4dfd214bf25601e5c631"),
        (Kind::File, "439959fe5a2ac4401840c5ab184fb1597b920845e33aa6eb21c67372eef95ff9"),
        (Kind::Document, "40e9fff3280e46626370f7b0abce297e60f08a6f811a53f01d39454a815f8601"),
        (Kind::Table, "cfb74870f6f94a9162af8e9bbcc6c9748ee572f5826ce47ddc4006acb593f7cb"),
    ] {
        let node = Identity {
            kind,
            node_id: "1-2-3-4",
            content_revision: 7,
            attributes_sha256: &sha256("{}"),
            table_format: None,
        };
        assert_eq!(settings.fingerprint(node), expected);
    }
    let key_id = Cipher::new(&b"0123456789abcdef".repeat(2)).unwrap().settings().key_id;
    assert_eq!(key_id, "e6565b86b7fe5b3e2b81d86ded813cb4950f030025c4bf6be78f066a3c5f32f5");
}

/// ytclone's manifests have no checksum, so each rule has to hold by itself.
#[test]
fn an_edited_manifest_fails_its_node_and_reaches_nothing_outside() {
    let site = Site::new();
    for key in files(&data("multipart")) {
        site.s3.put(&format!("multipart/{key}"), std::fs::read(data("multipart").join(&key)).unwrap());
    }
    let key = "multipart/home/parts/events/@manifest.json";
    let original: Value = serde_json::from_slice(&site.s3.get(key)).unwrap();
    let longer = Value::from(original["row_count"].as_u64().unwrap() + 1);
    for (edits, message) in [
        (vec![("/parts/0/object/key", "secret/elsewhere".into())], "outside its own generation"),
        (vec![("/generation", "../../../lines".into())], "32 hexadecimal digits"),
        (vec![("/row_count", longer.clone())], "do not cover the node"),
        (vec![("/row_count", longer.clone()), ("/parts/2/stop", longer)], "nothing was published"),
        (vec![("/table_format/name", "./mine.wasm".into())], "the manifest is damaged"),
        (vec![("/format", "yt-s3-v1".into())], "export the source again to a new prefix"),
    ] {
        let mut manifest = original.clone();
        edits.into_iter().for_each(|(place, value)| *manifest.pointer_mut(place).unwrap() = value);
        site.s3.put(key, manifest.to_string());
        site.restore_from("s3://bucket/multipart/home/parts", "//home/b", "").fails(1, message).said("/events");
        assert!(!site.cluster.exists("//home/b/events") && site.cluster.exists("//home/b/lines"));
    }
}
