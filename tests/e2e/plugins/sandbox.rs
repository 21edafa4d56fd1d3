use super::{Setting, hostile_component};

#[test]
fn a_plugin_that_misbehaves_is_named_and_nothing_is_published() {
    let setting = Setting::new();
    let cases = [
        ("loop", r#"limits = {time = "200ms"}"#, "time limit of 200ms"),
        ("loop_at_start", r#"limits = {time = "200ms"}"#, "time limit of 200ms"),
        ("grow", "", "memory limit of 256.0 MiB"),
        ("grow", r#"limits = {memory = "8MiB"}"#, "memory limit of 8.0 MiB"),
        ("recurse", "", "stack limit"),
        ("flood_log", "", "log limit of 64.0 KiB"),
        ("flood_output", r#"limits = {output = "1MiB"}"#, "output limit of 1.0 MiB"),
        ("wrong_length", "", "the number of cells is 201, not 200"),
        ("wrong_offsets", "", "the offsets do not ascend"),
        ("wrong_row_index", "", "the row indexes are out of range"),
        ("repeat_row", "", "repeated"),
        ("wrong_fault_index", "", "the row index of a fault"),
        ("wrong_type", "", "the cells are int64, but the type is utf8"),
        ("invalid_utf8", "", "not UTF-8"),
        ("open_file", "", "wasi:filesystem/preopens.get-directories, but plugins have no access to files"),
        ("open_socket", "", "wasi:sockets/instance-network"),
        ("read_undeclared", "", "only the columns that it declares"),
    ];
    for (does, limits, message) in cases {
        setting.hostile(does, limits, "").fails(1, message).said("transform ./hostile.wasm");
        assert_eq!(setting.destination.list("//tmp"), [""; 0], "{does}");
    }
}

#[test]
fn a_limit_is_not_a_bad_row() {
    let setting = Setting::new();
    setting.hostile("grow", "", r#"on_error = {reject_to = "rejected.yson"}"#).fails(1, "memory limit");
    assert!(!setting.scratch.path("rejected.yson").exists());
}

/// Adds a module whose start function is `loop br 0 end`, and an instance of it.
fn with_endless_start_function(mut component: Vec<u8>) -> Vec<u8> {
    const MODULE_SECTION: u8 = 1;
    const MODULE: &[u8] =
        b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x08\x01\0\x0A\x09\x01\x07\0\x03\x40\x0C\0\x0B\x0B";
    let (mut at, mut modules) = (8, 0);
    while at < component.len() {
        modules += u8::from(component[at] == MODULE_SECTION);
        let (length, start) = ytferry_model::batch::wire::read_varint(&component, at + 1).unwrap();
        at = start + length as usize;
    }
    component.extend([&[MODULE_SECTION, MODULE.len() as u8], MODULE, &[2, 4, 1, 0, modules, 0]].concat());
    component
}

#[test]
fn the_time_limit_covers_instantiation() {
    let setting = Setting::new();
    setting.scratch.write("hostile.wasm", with_endless_start_function(hostile_component()));
    setting
        .hostile("nothing", r#"limits = {time = "200ms"}"#, "")
        .fails(1, "transform ./hostile.wasm: it passed its time limit");
}

#[test]
fn a_plugin_sees_no_environment_and_no_undeclared_column() {
    let setting = Setting::new();
    setting.hostile("read_environment", "", "").succeeds();
    assert_eq!(setting.first_text(), "[]");
    setting.hostile("search_memory", "", "").succeeds();
    assert_eq!(setting.first_text(), "not found");
    // The same search does find what the plugin is given.
    let reveal = "plugin = add; options = {column = n; expression = private; replace = %true}";
    setting
        .copy(
            &format!(r#"{reveal}}}; {{plugin = "./hostile.wasm"; options = {{does = search_memory}}"#),
            "schema_inference_mode = from_input",
        )
        .succeeds();
    assert_eq!(setting.first_text(), "found");
}
