use std::fs;
use std::os::unix::fs::PermissionsExt;

use ytferry_model::ByteSlice;

use super::{Setting, hostile_component};

#[test]
fn what_is_no_plugin_is_refused_with_the_way_out() {
    let setting = Setting::new();
    let cases: [(&[u8], &str); 5] = [
        (b"print('hello')", "it is not WebAssembly"),
        (b"\0asm\x01\0\0\0", "a core WebAssembly module, not a component"),
        (b"\0asm\x0D\0\x01\0", "not a ytferry plugin"),
        (&hostile_component()[..5000], "it cannot be loaded"),
        (&hostile_component().replace("@0.1.0", "@0.7.0"), "version 0.7.0 of the plugin contract"),
    ];
    for (bytes, message) in cases {
        setting.scratch.write("hostile.wasm", bytes);
        setting.hostile("nothing", "", "").fails(2, message);
    }
    setting.copy("plugin = msak", "").fails(2, "did you mean `mask`");
    setting.copy("plugin = mask; option = {}", "").fails(2, "did you mean `options`");
    setting.copy(r#"plugin = "gone.wasm""#, "").fails(2, "gone.wasm: No such file");
    assert_eq!(setting.destination.list("//tmp"), [""; 0]);
}

#[test]
fn a_pushed_plugin_runs_from_cypress_while_its_digest_holds() {
    let setting = Setting::new();
    let url = setting.destination.url();
    let push = || setting.scratch.ytferry(&["plugin", "push", "hostile.wasm", "//tmp/plugins/", "--proxy", &url]);
    let printed = String::from_utf8(push().succeeds().stdout).unwrap();
    let entry = printed.trim().trim_matches(['{', '}']);
    setting.copy(entry, "").succeeds();
    assert_eq!(setting.first_text(), "ok");

    push().succeeds();
    let empty_custom_section = b"\0\x01\0";
    setting.scratch.write("hostile.wasm", [&hostile_component()[..], empty_custom_section].concat());
    push().fails(1, "--force");
    push().arg("--force").succeeds();
    setting.copy(entry, "").fails(2, "but the spec says");
}

#[test]
fn a_cache_is_used_only_if_nobody_else_can_write_it() {
    let scratch = Setting::new().scratch;
    let cache = scratch.path("cache");
    let list =
        || scratch.ytferry(&["plugin", "list", "hostile.wasm"]).env("YTFERRY_CACHE_DIR", cache.to_str().unwrap());
    list().succeeds();
    let mut entries = fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path());
    let entry = entries.find(|path| path.extension().unwrap() == "cwasm").unwrap();
    assert_eq!(cache.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let written = entry.metadata().unwrap().modified().unwrap();
    list().succeeds();
    assert_eq!(entry.metadata().unwrap().modified().unwrap(), written);

    fs::write(&entry, "damaged").unwrap();
    fs::set_permissions(&cache, PermissionsExt::from_mode(0o777)).unwrap();
    list().succeeds().said("other users can write to it");
    assert_eq!(fs::read(&entry).unwrap(), b"damaged");

    fs::set_permissions(&cache, PermissionsExt::from_mode(0o700)).unwrap();
    list().succeeds();
    assert!(entry.metadata().unwrap().len() > 1000);
}
