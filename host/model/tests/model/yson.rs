use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use ytferry_model::yson::{self, Format, ItemSplitter, Map, Node};

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn nodes() -> impl Strategy<Value = Node> {
    let bytes = || vec(any::<u8>(), 0..12);
    let scalars = prop_oneof![
        Just(Node::ENTITY),
        any::<bool>().prop_map(Node::from),
        any::<i64>().prop_map(Node::from),
        any::<u64>().prop_map(Node::from),
        any::<u64>().prop_map(|bits| f64::from_bits(bits).into()),
        bytes().prop_map(Node::bytes),
    ];
    scalars.prop_recursive(4, 40, 4, move |inner| {
        let maps = || vec((bytes(), inner.clone()), 0..4).prop_map(Map::from_iter);
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Node::from),
            maps().prop_map(Node::from),
            (inner.clone(), maps()).prop_map(|(node, attributes)| node.with_attributes(attributes)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_format_and_serde_round_trip(node in nodes()) {
        for format in [Format::Binary, Format::Text, Format::Pretty] {
            prop_assert_eq!(&yson::parse(node.to_bytes(format)).unwrap(), &node);
        }
        prop_assert_eq!(&yson::to_node(&node).unwrap(), &node);
        prop_assert_eq!(&yson::from_node::<Node>(&node).unwrap(), &node);
    }

    #[test]
    fn rows_are_split_alike_in_any_spelling_and_pieces(
        rows in vec((nodes(), prop_oneof![3 => Just(Format::Binary), 1 => Just(Format::Text)]), 0..8),
        piece_bytes in 1..400_usize,
    ) {
        let spell = |(cell, format): &(Node, Format)| Node::from(Map::from_iter([("a", cell.clone())])).to_bytes(*format);
        let rows: Vec<_> = rows.iter().map(spell).collect();
        let (mut splitter, mut split) = (ItemSplitter::default(), Vec::new());
        for piece in rows.join(&b';').chunks(piece_bytes).map(Some).chain([None]) {
            match piece {
                Some(piece) => splitter.push(piece),
                None => splitter.end(),
            }
            while let Some(row) = splitter.next_item().unwrap() {
                split.push(row.to_vec());
            }
        }
        prop_assert_eq!(split, rows);
    }

    #[test]
    fn a_cut_container_is_reported_as_truncated(node in nodes(), cut in any::<prop::sample::Index>()) {
        let bytes = Node::list([node]).to_bytes(Format::Binary);
        prop_assert!(yson::parse(&bytes[..cut.index(bytes.len())]).unwrap_err().truncated);
    }
}

#[test]
fn pretty_puts_an_item_on_a_line() {
    let node = yson::parse("<k=1>{a=[1;{}];b=[]}").unwrap();
    let expected = "<\n    \"k\" = 1;\n> {\n    \"a\" = [\n        1;\n        {};\n    ];\n    \"b\" = [];\n}";
    assert_eq!(format!("{node:#}"), expected);
}

#[test]
fn a_syntax_error_knows_its_line_and_column() {
    let text = "{\n  \"я\" = 1,\n}";
    assert_eq!(yson::parse(text).unwrap_err().line_and_column(text.as_bytes()), (2, 10));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Job {
    #[serde(alias = "count")]
    job_count: u32,
    steps: Vec<Step>,
    pool: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Stop,
    Wait { seconds: f64 },
}

#[test]
fn typed_values_round_trip() {
    let job: Job = yson::from_node(&yson::parse("{count=3; steps=[stop; {wait={seconds=2}}]}").unwrap()).unwrap();
    assert_eq!(job, Job { job_count: 3, steps: vec![Step::Stop, Step::Wait { seconds: 2.0 }], pool: None });
    assert_eq!(yson::from_node::<Job>(&yson::to_node(&job).unwrap()).unwrap(), job);
    assert_eq!(yson::field_names::<Job>(), ["count", "job_count", "steps", "pool"]);
}

#[test]
fn shape_errors_name_the_place_and_the_nearest_key() {
    let error = |text| yson::from_node::<Job>(&yson::parse(text).unwrap()).unwrap_err().to_string();
    assert_eq!(error("{job_cuont=3}"), "unknown key `job_cuont`; did you mean `job_count`?");
    assert_eq!(error("{job_count=1; steps=[stpo]}"), "in `steps/0`: unknown value `stpo`; did you mean `stop`?");
    assert_eq!(error("{job_count=secret}"), "in `job_count`: expected a whole number, found a string");
}
