use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::yson::{self, Node};
use ytferry_sdk::{Batch, Codec, Encoder, Format, Part, Result, Schema, decode_all, encode_all};
use ytferry_skiff::{Skiff, SkiffEncoder};

fn decode(format: &Format, schema: &Schema, bytes: &[u8], piece: usize) -> Result<Vec<Batch>> {
    let batches = decode_all(&mut *Skiff.decoder(format, schema, Part::default())?, bytes.chunks(piece))?;
    batches.iter().for_each(|decoded| decoded.batch.validate(schema).unwrap());
    Ok(batches.into_iter().map(|decoded| decoded.batch).collect())
}

/// Rows with composites by position and without nulls, since a sparse null is left out.
fn normal(schema: &Schema, fragment: &[u8]) -> Vec<Node> {
    let respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: false };
    let cell = |(name, value): (ytferry_sdk::model::BString, Node)| {
        let Some(column) = schema.column(&name) else { return (name, value) };
        let mut out = Vec::new();
        respeller.value(&column.ty, &value.to_bytes(yson::Format::Binary), &mut out).unwrap();
        (name, yson::parse(out).unwrap())
    };
    let row = |row: Node| row.into_map().unwrap().into_iter().filter(|(_, value)| !value.is_entity()).map(cell);
    yson::parse_list_fragment(fragment).unwrap().into_iter().map(|it| row(it).collect::<yson::Map>().into()).collect()
}

fn rows_of(schema: &Schema, batches: &[Batch]) -> Vec<Node> {
    let mut out = Vec::new();
    for (batch, row) in batches.iter().flat_map(|batch| (0..batch.rows).map(move |row| (batch, row))) {
        batch.write_row(schema, row, &mut out);
        out.push(b';');
    }
    normal(schema, &out)
}

fn case(schema: &str, children: &str) -> (Format, Schema) {
    let format = format!("<table_skiff_schemas=[{{wire_type=tuple;children=[{children}]}}]>skiff");
    (Format::parse(&format).unwrap(), Schema::from_node(&yson::parse(schema).unwrap()).unwrap())
}

#[test]
fn agrees_with_the_cpp_implementation() {
    let vectors = include_str!("data/skiff.jsonl");
    assert_eq!(vectors.lines().count(), 64);
    for line in vectors.lines() {
        let vector: serde_json::Value = serde_json::from_str(line).unwrap();
        let (id, node) = (&vector["id"], |value| yson::to_node(value).unwrap());
        let mut schema = Schema::from_node(&node(&vector["table_schema"]["columns"])).unwrap();
        schema.strict = vector["table_schema"]["strict"] == true;
        let format = Format::parse(&format!("<table_skiff_schemas=[{}]>skiff", node(&vector["skiff_schema"]))).unwrap();
        let bytes = |key: &str| hex::decode(vector[key].as_str().unwrap()).unwrap();
        for piece in [1, 7, 1 << 20] {
            let decoded = decode(&format, &schema, &bytes("skiff"), piece);
            assert_eq!(decoded.is_ok(), vector["ok"] == true, "{id}: {decoded:?}");
            let Ok(batches) = decoded else { continue };
            assert_eq!(rows_of(&schema, &batches), normal(&schema, &bytes("rows")), "{id}");
            if vector["encode_exact"] == true {
                let encoded = encode_all(&mut *Skiff.encoder(&format, &schema).unwrap(), &batches).unwrap();
                assert_eq!(hex::encode(encoded), vector["skiff"], "{id}");
            }
        }
    }
}

#[test]
fn decimals_and_uuids_are_little_endian() {
    let (format, schema) = case(
        "[{name=d;type_v3={type_name=decimal;precision=5;scale=4}};{name=u;type_v3=uuid}]",
        "{name=d;wire_type=int32};{name=u;wire_type=uint128}",
    );
    let bytes = [&[0, 0][..], &31415_i32.to_le_bytes(), b"ponmlkjihgfedcba"].concat();
    let batches = decode(&format, &schema, &bytes, 3).unwrap();
    assert_eq!(rows_of(&schema, &batches), [yson::parse(r#"{d="\x80\x00\x7A\xB7";u=abcdefghijklmnop}"#).unwrap()]);
    assert_eq!(encode_all(&mut *Skiff.encoder(&format, &schema).unwrap(), &batches).unwrap(), bytes);
}

#[test]
fn the_row_index_is_stated_only_after_a_jump() {
    let index = "{name=\"$row_index\";wire_type=variant8;children=[{wire_type=nothing};{wire_type=int64}]}";
    let (format, schema) = case("[]", index);
    let mut encoder = SkiffEncoder::new(&format, &schema).unwrap();
    encoder.seek(7, 0);
    let bytes = encoder.encode_owned(Batch { rows: 2, ..Batch::new(&schema) }).unwrap();
    assert_eq!(hex::encode(bytes), "0000010700000000000000000000");
}

#[test]
fn a_length_past_the_limit_is_refused_before_its_bytes_come() {
    let (format, schema) = case("[{name=s;type_v3=string}]", "{name=s;wire_type=string32}");
    let mut decoder = Skiff.decoder(&format, &schema, Part::default()).unwrap();
    decoder.push(vec![0, 0, 0xFF, 0xFF, 0xFF, 0x7F]).unwrap();
    let message = decoder.next_batch().unwrap_err().to_string();
    assert!(message.contains("128 MiB") && message.contains("column \"s\""), "{message}");
}

#[test]
fn a_schema_that_does_not_fit_is_refused() {
    for (children, reason) in [
        ("{name=a;wire_type=uint64}", "cannot stand for int64"),
        ("", "does not describe it"),
        ("{name=a;wire_type=int64};{name=a;wire_type=int64}", "repeated"),
        ("\"$self\"", "lacks `$self`"),
    ] {
        let (format, schema) = case("[{name=a;type_v3=int64}]", children);
        let message = Skiff.encoder(&format, &schema).err().unwrap().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
