use serde::Deserialize;
use ytferry_sdk::{RowResult, columns, export_transforms, transform};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    min_age: i64,
}

columns! {
    #[derive(Debug, PartialEq)]
    pub struct Output { domain: String }
}

transform! {
    /// Drops people under `min_age` and adds the domain of each address.
    pub fn add_domain(options: &Options, email: &str, age: Option<i64>) -> RowResult<Option<Output>> {
        if age.is_some_and(|age| age < options.min_age) {
            return Ok(None);
        }
        let (_, domain) = email.split_once('@').ok_or("the address has no @")?;
        Ok(Some(Output { domain: domain.to_lowercase() }))
    }
}

export_transforms![add_domain];

#[test]
fn keeps_adults_and_adds_the_domain() {
    let options = Options { min_age: 18 };
    let domain = "example.org".to_owned();
    assert_eq!(add_domain(&options, "ann@Example.org", Some(34)).unwrap(), Some(Output { domain }));
    assert_eq!(add_domain(&options, "bob@example.com", Some(15)).unwrap(), None);
    assert!(add_domain(&options, "nobody", None).is_err());
}
