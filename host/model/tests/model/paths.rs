use proptest::prelude::*;
use ytferry_model::ypath::{Path, RichPath};

proptest! {
    #![proptest_config(crate::yson::seeded())]

    #[test]
    fn any_name_stays_one_name(name in prop::collection::vec(any::<u8>(), 1..12)) {
        let parent = Path::new("//home");
        let path = parent.child(&name);
        prop_assert_eq!(RichPath::parse(path.as_str()).unwrap(), RichPath::from(&path));
        prop_assert_eq!(path.split_last(), Some((parent, name.into())));
    }
}

#[test]
fn malformed_paths_are_refused() {
    for text in ["home/t", "/home", "//home/", "//a//b", "//a@b", "//a\\q"] {
        assert!(Path::new(text).steps().is_err(), "{text}");
    }
}
