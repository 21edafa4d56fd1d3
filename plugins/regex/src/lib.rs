//! `regex_replace`. It has a component to itself, since the regex engine is larger than all other transforms together.

use regex::bytes::Regex;
use serde::Deserialize;
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::{
    Cell, Description, Fault, Plan, Primitive, Result, Setup, Transform, Transformer, Type, by_row, check_cell,
};

pub struct RegexReplace;

ytferry_sdk::export_transforms![RegexReplace];

#[derive(Deserialize)]
struct Options {
    columns: Vec<String>,
    pattern: String,
    replacement: String,
}

impl Transform for RegexReplace {
    fn describe(&self) -> Description {
        Description::new("regex_replace", "Replaces every match of a regular expression")
            .option("columns", "the string columns to change")
            .option("pattern", "in the syntax of Rust's regex crate")
            .option("replacement", "${1} and ${name} stand for groups, and $$ for a dollar sign")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let Options { columns, pattern, replacement } = setup.options.parse()?;
        if columns.is_empty() {
            return Err(Fault::options("`columns` is empty"));
        }
        let regex = Regex::new(&pattern).map_err(|error| {
            Fault::options(format!("in `pattern`: {}", error.to_string().rsplit("error: ").next().unwrap_or_default()))
        })?;
        check_groups(&regex, &replacement)?;
        let mut writes = Vec::new();
        for name in &columns {
            let ty = setup.column_type(name)?;
            if !matches!(ty.non_null(), Type::Primitive(Primitive::String | Primitive::Utf8 | Primitive::Yson)) {
                return Err(Fault::options(format!("its type is {ty}, not a string")).in_column(name));
            }
            writes.push((name.clone(), ty));
        }
        let plan = Plan { reads: columns, writes: writes.clone(), ..Plan::default() };
        let (has_groups, mut replaced) = (replacement.contains('$'), Vec::new());
        by_row(plan, move |columns, row, output| {
            for (index, (name, ty)) in writes.iter().enumerate() {
                match columns[index].get(row).unwrapped() {
                    Cell::Null => output.push(index, Cell::Null)?,
                    Cell::String(text) => {
                        if has_groups {
                            replaced = regex.replace_all(text, replacement.as_bytes()).into_owned();
                        } else {
                            replace_literally(&regex, text, replacement.as_bytes(), &mut replaced);
                        }
                        if !replaced.is_ascii() {
                            check_cell(ty, Cell::String(&replaced)).map_err(|fault| fault.in_column(name))?;
                        }
                        output.push(index, Cell::String(&replaced))?;
                    }
                    other => return Err(Fault::data("it is not a string").in_column(name).with_value(other)),
                }
            }
            output.end_row();
            Ok(())
        })
    }
}

/// As `replace_all`, but into a buffer that is kept, and without a search of the empty rest where none can match.
fn replace_literally(regex: &Regex, text: &[u8], replacement: &[u8], out: &mut Vec<u8>) {
    let mut copied = 0;
    out.clear();
    for found in regex.find_iter(text) {
        append_slice(out, &text[copied..found.start()]);
        append_slice(out, replacement);
        copied = found.end();
        // An empty match never directly follows another match.
        if copied == text.len() {
            return;
        }
    }
    append_slice(out, &text[copied..]);
}

/// The regex crate puts nothing in the place of a group that does not exist, and reads `$1x` as the group `1x`.
fn check_groups(regex: &Regex, replacement: &str) -> Result<()> {
    for after_dollar in replacement.split("$$").flat_map(|text| text.split('$').skip(1)) {
        let group = match after_dollar.strip_prefix('{') {
            Some(braced) => braced.split('}').next(),
            None => after_dollar.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next(),
        };
        let Some(group) = group.filter(|group| !group.is_empty()) else { continue };
        let is_numbered = group.parse().is_ok_and(|index: usize| index < regex.captures_len());
        if !is_numbered && !regex.capture_names().any(|name| name == Some(group)) {
            return Err(Fault::options(format!(
                "in `replacement`: the pattern has no group `{group}`; write ${{1}} before a letter"
            )));
        }
    }
    Ok(())
}
