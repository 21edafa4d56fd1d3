use serde_json::Value as Json;
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::{self, Format, ItemSplitter, Kind, Node, SyntaxError, Writer};

fn cases(file: &str) -> Vec<Json> {
    file.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn unhex(field: &Json) -> Vec<u8> {
    hex::decode(field.as_str().unwrap()).unwrap()
}

fn rewrite(input: &[u8], kind: &Json, format: Format) -> Result<Vec<u8>, SyntaxError> {
    let mut out = Vec::new();
    match kind.as_str().unwrap() {
        "node" => out = yson::parse(input)?.to_bytes(format),
        "map_fragment" => Writer::new(&mut out, format, Kind::MapFragment).pairs(&yson::parse_map_fragment(input)?),
        _ => {
            let mut writer = Writer::new(&mut out, format, Kind::ListFragment);
            yson::parse_list_fragment(input)?.iter().for_each(|item| writer.node(item));
        }
    }
    Ok(out)
}

#[test]
fn yson_agrees_with_the_cpp_parser_and_writer() {
    let cases = cases(include_str!("../data/yson.jsonl"));
    assert_eq!(cases.len(), 260);
    let agrees = |case: &Json| {
        let written = |format| rewrite(&unhex(&case["input"]), &case["kind"], format);
        match written(Format::Binary) {
            _ if case.get("advisory").is_some() => true,
            Ok(binary) if case["ok"] == true => {
                binary == unhex(&case["binary"]) && written(Format::Text) == Ok(unhex(&case["text"]))
            }
            result => result.is_err() && case["ok"] == false,
        }
    };
    let wrong: Vec<_> = cases.iter().filter(|case| !agrees(case)).map(Json::to_string).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn split_bytewise(input: &[u8]) -> Result<Vec<Node>, SyntaxError> {
    let (mut splitter, mut items) = (ItemSplitter::default(), Vec::new());
    for piece in input.chunks(1).map(Some).chain([None]) {
        match piece {
            Some(piece) => splitter.push(piece),
            None => splitter.end(),
        }
        while let Some(item) = splitter.next_item()? {
            items.push(yson::parse(item).unwrap());
        }
    }
    Ok(items)
}

#[test]
fn a_stream_cut_at_every_byte_reads_like_a_whole_one() {
    for case in cases(include_str!("../data/yson.jsonl")) {
        let input = unhex(&case["input"]);
        assert_eq!(split_bytewise(&input), yson::parse_list_fragment(&input), "{}", case["id"]);
    }
}

#[test]
fn rich_paths_agree_with_the_python_parser() {
    let cases = cases(include_str!("../data/ypath.jsonl"));
    assert_eq!(cases.len(), 56);
    let agrees = |case: &Json| match RichPath::parse(case["input"].as_str().unwrap()) {
        Ok(rich) if case["ok"] == true => {
            case["path"] == rich.path.as_str()
                && Node::from(rich.attributes.clone()) == yson::parse(unhex(&case["attributes"])).unwrap()
                && RichPath::parse(rich.to_string()) == Ok(rich)
        }
        result => result.is_err() && case["ok"] == false,
    };
    let wrong: Vec<_> = cases.iter().filter(|case| !agrees(case)).map(Json::to_string).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
