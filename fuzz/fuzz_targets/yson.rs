#![no_main]

use std::sync::LazyLock;

use ytferry_fuzz::{Case, TYPED, check};
use ytferry_model::yson;

static CASES: LazyLock<[Case; 3]> = LazyLock::new(|| {
    [
        Case::new("yson", TYPED),
        Case::new("<complex_type_mode=positional;skip_null_values=%true>yson", &format!("<strict=%false>{TYPED}")),
        Case::new("yson", "<strict=%false>[]"),
    ]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(&ytferry_yson::Yson, &*CASES, input);
    // The parser of specs and attributes. Text loses a NaN's payload, so it is compared as text.
    for row in yson::parse_list_fragment(input.get(2..).unwrap_or_default()).unwrap_or_default() {
        for format in [yson::Format::Binary, yson::Format::Text, yson::Format::Pretty] {
            let written = row.to_bytes(format);
            assert_eq!(yson::parse(&written).unwrap().to_bytes(format), written);
        }
    }
});
