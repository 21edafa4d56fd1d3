use std::fs::File;
use std::process::Stdio;

use ytferry_model::yson::{self, Format, Kind, Writer};

use super::{PEOPLE, PEOPLE_AS_JSON};
use crate::support::{Cluster, S3, Scratch};

fn with_people() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("people.csv", PEOPLE);
    scratch
}

/// More than two ranges' worth, with line breaks inside quotes.
fn long_csv() -> String {
    let filler = "x".repeat(900);
    let rows: String = (0..20_000).map(|id| format!("{id},\"{filler}\n{id}\"\n")).collect();
    format!("id,text\n{rows}")
}

#[test]
fn names_give_the_format_and_the_compression() {
    let scratch = with_people();
    let names = [
        ("a.jsonl.gz", &b"\x1f\x8b"[..]),
        ("a.TSV.zst", b"\x28\xb5"),
        ("a.yson.lz4", b"\x04\x22"),
        ("a.parquet", b"PAR1"),
        ("a.parquet.gz", b"\x1f\x8b"),
        ("a.feather", b"ARROW1"),
    ];
    for (name, magic) in names {
        scratch.ytferry(&["convert", "people.csv", name]).succeeds().said("3 rows");
        assert!(scratch.bytes_of(name).starts_with(magic), "{name}");
        assert_eq!(scratch.rows_as_json(name), PEOPLE_AS_JSON, "{name}");
    }
    scratch.ytferry(&["convert", "people.csv", "a.txt"]).fails(2, "--to");
    scratch.ytferry(&["convert", "people.csv", "a.txt", "--to", "jsno"]).fails(2, "json");
    scratch.ytferry(&["convert", "nobody.csv", "a.json"]).fails(1, "there is no file");
    scratch.ytferry(&["convert", "people.csv", "./people.csv"]).fails(2, "both an input and the output");
}

#[test]
fn standard_input_is_read_in_any_format() {
    let scratch = with_people();
    for (name, format) in [("a.csv.gz", "csv"), ("a.parquet", "parquet")] {
        scratch.ytferry(&["convert", "people.csv", name]).succeeds();
        let mut piped = scratch.ytferry(&["convert", "-", "-", "--from", format, "--to", "json"]);
        piped.command.stdin(File::open(scratch.path(name)).unwrap());
        assert_eq!(String::from_utf8(piped.succeeds().stdout).unwrap(), PEOPLE_AS_JSON);
    }
    scratch.ytferry(&["convert", "-", "a.json"]).fails(2, "--from");
}

#[test]
fn a_compressed_file_that_is_cut_short_leaves_the_old_output() {
    let scratch = with_people();
    scratch.write("out.csv", "old");
    for name in ["a.csv.gz", "a.csv.zst", "a.csv.lz4"] {
        scratch.ytferry(&["convert", "people.csv", name]).succeeds();
        let whole = scratch.bytes_of(name);
        // For lz4 this is the end of a block.
        scratch.write(name, &whole[..whole.len() - 8]);
        scratch.ytferry(&["convert", name, "out.csv"]).fails(1, "cut short").said(name);
    }
    assert_eq!(scratch.bytes_of("out.csv"), b"old");
}

#[test]
fn a_large_file_keeps_its_order_through_ranges_frames_and_buckets() {
    let (scratch, s3, csv) = (Scratch::new(), S3::new(), long_csv());
    scratch.write("long.csv", format!("\u{FEFF}{csv}"));
    let convert = |from, to| scratch.ytferry(&["convert", from, to]).env("S3_ENDPOINT", &s3.url()).succeeds();
    convert("long.csv", "s3://bucket/long.csv");
    convert("s3://bucket/l*.csv", "s3://bucket/long.parquet");
    convert("s3://bucket/long.parquet", "long.csv.zst");
    convert("long.csv.zst", "back.csv");
    assert!(scratch.bytes_of("back.csv") == csv.as_bytes());

    let mut headed = scratch.ytferry(&["convert", "long.csv", "-", "--to", "csv"]).start();
    drop(headed.child().stdout.take());
    assert_eq!(headed.wait().exited(0).stderr, "");
}

#[test]
fn a_late_row_that_contradicts_the_inferred_schema_is_named() {
    let scratch = Scratch::new();
    scratch.write("long.csv", long_csv() + "seven,text\n");
    let failure = scratch.ytferry(&["convert", "long.csv", "a.jsonl"]).fails(1, "line 40002");
    failure.said("long.csv").said("column \"id\"").said("--schema");
    assert!(!scratch.path("a.jsonl").exists());
}

#[test]
fn a_glob_gives_one_schema_for_its_files() {
    let scratch = Scratch::new();
    scratch.write("in [1]/a.csv", "id,code,price,late\n1,7,2,\n");
    scratch.write("in [1]/b.csv", "ID,code,price,late,extra\n2,007,2.5,4,x\n");
    scratch.write("in [1]/c.csv", "id,code,price\n");
    scratch.write("in [1]/d.csv", "");
    scratch.write("in [1]/_SUCCESS", "");
    let expected = "{\"id\":1,\"code\":\"7\",\"price\":2.0,\"late\":null,\"extra\":null}\n\
                    {\"id\":2,\"code\":\"007\",\"price\":2.5,\"late\":4,\"extra\":\"x\"}\n";
    assert_eq!(scratch.rows_as_json("in [1]"), expected);
    scratch.write("in [1]/below/e.csv", "id\n3\n");
    assert_eq!(scratch.rows_as_json("in*/*.csv"), expected);
    assert_eq!(scratch.rows_as_json("**/e.csv"), "{\"id\":3}\n");
    scratch.ytferry(&["convert", "*.csv", "a.json"]).fails(1, "no file matches");
    scratch.write("in [1]/f.json", "{}");
    scratch.ytferry(&["convert", "in [1]", "a.json"]).fails(2, "different formats");
}

#[test]
fn a_schema_and_transforms_apply() {
    let scratch = with_people();
    let schema = "[{name=id; type=utf8}; {name=name; type=utf8}; {name=score; type=double}]";
    let select = "{plugin=select; options={columns=[id]}}";
    let json =
        scratch.output_of(&["convert", "people.csv", "-", "--to=json", "--schema", schema, "--transform", select]);
    assert_eq!(json, "{\"id\":\"1\"}\n{\"id\":\"2\"}\n{\"id\":\"3\"}\n");
    let array = scratch.output_of(&["convert", "people.csv", "-", "--to", "<array=%true>json"]);
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&array).unwrap().len(), 3);
}

#[test]
fn a_pipe_is_written_to_and_not_replaced() {
    let scratch = with_people();
    assert!(std::process::Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
    let mut writer = scratch.ytferry(&["convert", "people.csv", "pipe", "--to", "csv"]);
    writer.command.stdout(Stdio::null());
    let writer = writer.start();
    // Opening waits for the writer, and so shows that the name is still the pipe's.
    assert_eq!(scratch.bytes_of("pipe"), PEOPLE.as_bytes());
    writer.wait().exited(0);
}

#[test]
fn read_writes_selected_rows_in_a_format() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    let schema = "schema = [{name=id; type=int64}; {name=name; type=utf8}; {name=day; type=date}]";
    cluster.create_table("//home/t", schema, "{id=1; name=\"é\"; day=1u}; {id=2}; {id=3; name=c}");
    let read = |path, format| scratch.output_of(&["read", path, "--proxy", &cluster.url(), "--format", format]);
    assert_eq!(read("//home/t[#0:#1]", "json"), "{\"id\":1,\"name\":\"é\",\"day\":\"1970-01-02\"}\n");
    assert_eq!(read("//home/t{id,name}", "csv"), "id,name\n1,é\n2,\n3,c\n");
    assert_eq!(read("//home/t{id}[#9:#9]", "csv"), "id\n");
    assert_eq!(read("//home/t[#2]", "<columns=[name;id]>schemaful_dsv"), "c\t3\n");
    scratch.ytferry(&["read", "//home", "--proxy", &cluster.url(), "--format", "csv"]).fails(1, "not a table");
}

#[test]
fn read_spells_binary_yson_as_it_is_asked_to() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    let point = "{type_name=struct; members=[{name=x; type=int64}]}";
    let schema = format!("schema=[{{name=id; type=int64}}; {{name=at; type_v3={point}}}]");
    cluster.create_table("//home/t", &schema, "{id=1; at={x=2}}; {at={x=3}}");
    let cases = [
        ("//home/t", "yson", "{id=1; at={x=2}}; {id=#; at={x=3}}"),
        ("//home/t", "<complex_type_mode=positional>yson", "{id=1; at=[2]}; {id=#; at=[3]}"),
        ("//home/t{id}", "<format=binary>yson", "{id=1}; {id=#}"),
        ("//home/t{id}", "<skip_null_values=%true>yson", "{id=1}; {}"),
        ("//home/t{id}[#2:]", "yson", ""),
    ];
    for (path, format, rows) in cases {
        let output = scratch.ytferry(&["read", path, "--proxy", &cluster.url(), "--format", format]).succeeds().stdout;
        let mut expected = Vec::new();
        let mut writer = Writer::new(&mut expected, Format::Binary, Kind::ListFragment);
        yson::parse_list_fragment(rows).unwrap().iter().for_each(|row| writer.node(row));
        assert_eq!(output, expected, "{path} as {format}");
    }
}
