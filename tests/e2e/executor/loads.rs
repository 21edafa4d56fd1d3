use super::{TOKEN, executor, operations, pair};
use crate::support::rows;

#[test]
fn jobs_stage_and_thin_the_rows_of_a_dynamic_load() {
    let pair = pair();
    let value = |n| if n == 399 { "x".repeat(50) } else { format!("v{n}") };
    let text: String = (0..400).map(|n| format!("{{id={}; v={}}};", n % 3, value(n))).collect();
    pair.west.create_table("//home/in", "schema=[{name=id; type=int64}; {name=v; type=utf8}]", &text);
    let keys = format!(
        "type=dynamic_load; proxy={:?}; source={{type=yt; paths=[\"//home/in\"]}}; output_table_path=\"//home/out\"; \
         key_columns=[id]; range_size=2000; max_value_size=40; discard_large_values=%true; {}",
        pair.west.url(),
        executor(2, "")
    );
    pair.scratch.spec(&format!("{keys}; load_mode=direct")).fails(2, "remove `load_mode = direct`");
    let report = pair.scratch.spec(&keys).env("YT_TOKEN", TOKEN).succeeds().report;
    assert_eq!(pair.west.read_table("//home/out"), rows("{id=0;v=BigStringValueStub};{id=1;v=v397};{id=2;v=v398}"));
    assert_eq!(report["counts"], serde_json::json!({"discarded_large_values": 1, "superseded_rows": 397}));
    assert!(!operations(&pair.west).is_empty());
}
