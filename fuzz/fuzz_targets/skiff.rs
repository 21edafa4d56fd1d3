#![no_main]

use std::sync::LazyLock;

use ytferry_fuzz::{Case, TYPED, check};

const SPECIAL_COLUMNS: &str = r#"<table_skiff_schemas=[{wire_type=tuple; children=[
    {name="$key_switch"; wire_type=boolean};
    {name="$row_index"; wire_type=variant8; children=[{wire_type=nothing}; {wire_type=int64}]};
    {name=i; wire_type=int64};
    {name="$sparse_columns"; wire_type=repeated_variant16; children=[
        {name=s; wire_type=string32}; {name=g; wire_type=uint128}; {name=d; wire_type=int32};
        {name=u; wire_type=yson32}; {name=o; wire_type=variant8; children=[{wire_type=nothing}; {wire_type=int32}]}]};
    {name="$other_columns"; wire_type=yson32}]}]>skiff"#;

static CASES: LazyLock<[Case; 2]> =
    LazyLock::new(|| [Case::new("skiff", TYPED), Case::new(SPECIAL_COLUMNS, &format!("<strict=%false>{TYPED}"))]);

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(&ytferry_skiff::Skiff, &*CASES, input));
