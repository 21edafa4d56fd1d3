//! What the statements in the binary log, which come as SQL and not as rows, do to a table.

use ytferry_engine::Result;

use crate::database::Table;
use crate::database::reader::Reader;

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Empties,
    Unknown,
}

pub struct Statement {
    /// The session's default database.
    namespace: String,
    /// Keywords, names and dots, as written and in lower case.
    written: Vec<String>,
    words: Vec<String>,
}

impl Statement {
    pub fn parse(mut event: Reader<'_>) -> Result<Self> {
        let (_thread_and_time, namespace, _error) = (event.take(8)?, event.byte()?, event.take(2)?);
        let variables = event.little_endian(2)?;
        event.take(variables as usize)?;
        let (namespace, _) = (event.take(namespace.into())?, event.byte()?);
        let written = words(&String::from_utf8_lossy(event.0));
        let words = written.iter().map(|word| word.to_lowercase()).collect();
        Ok(Self { namespace: String::from_utf8_lossy(namespace).to_lowercase(), written, words })
    }

    fn starts_with(&self, words: &[&str]) -> bool {
        self.words.get(..words.len()).is_some_and(|start| start == words)
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    pub fn begins(&self) -> bool {
        self.starts_with(&["begin"])
            || self.starts_with(&["xa", "start"])
            || self.words.ends_with(&["start".into(), "transaction".into()])
    }

    pub fn ends(&self) -> bool {
        self.words == ["commit"] || self.words == ["rollback"]
    }

    pub fn defines(&self) -> bool {
        ["create", "alter", "drop", "rename"].iter().any(|verb| self.starts_with(&[verb]))
    }

    fn names(&self, table: &Table) -> bool {
        let (namespace, name) = (table.namespace.to_lowercase(), table.name.to_lowercase());
        (0..self.words.len()).filter(|&index| self.words[index] == name).any(|index| match &self.words[..index] {
            [.., qualifier, dot] if dot == "." => *qualifier == namespace,
            _ => self.namespace == namespace,
        })
    }

    /// If the log `lacks_names` of columns, any altered table may have been read wrongly.
    pub fn effect_on(&self, table: &Table, lacks_names: bool) -> Effect {
        let moves_rows = match self.words.first().map_or("", String::as_str) {
            // Its rows were logged, and applied, when it was prepared.
            "xa" if self.has("rollback") => return Effect::Unknown,
            "drop" if self.starts_with(&["drop", "database"]) || self.starts_with(&["drop", "schema"]) => {
                return if self.has(&table.namespace.to_lowercase()) { Effect::Unknown } else { Effect::None };
            }
            // Whether another spelling means this table depends on the server, and a copy is right either way.
            "truncate" if self.names(table) && self.written.last() == Some(&table.name) => return Effect::Empties,
            "truncate" | "rename" | "insert" | "update" | "delete" | "replace" | "with" => true,
            "drop" => self.starts_with(&["drop", "table"]),
            "alter" if lacks_names => true,
            "alter" => {
                ["partition", "rename", "tablespace"].iter().any(|word| self.has(word))
                    || self.has("drop") && self.has("add")
            }
            _ => false,
        };
        if moves_rows && self.names(table) { Effect::Unknown } else { Effect::None }
    }
}

/// Leaves out comments, strings and all punctuation but dots.
fn words(mut sql: &str) -> Vec<String> {
    let is_word = |letter: char| letter.is_alphanumeric() || "_$".contains(letter) || !letter.is_ascii();
    let after = |text: &str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    let mut words = Vec::new();
    while let Some(first) = sql.chars().next() {
        let length = match first {
            // The server runs what such a comment holds.
            '/' if sql.starts_with("/*!") => {
                sql.len() - sql[3..].trim_start_matches(|digit: char| digit.is_ascii_digit()).len()
            }
            '/' if sql.starts_with("/*") => after(sql, "*/"),
            '#' | '-' if first == '#' || sql.starts_with("-- ") => after(sql, "\n"),
            '\'' => 1 + after(&sql[1..], "'"),
            '`' | '"' => {
                let (quote, mut length) = (&sql[..1], 0);
                while sql[length..].starts_with(quote) {
                    length += 1 + after(&sql[length + 1..], quote);
                }
                let inner = sql[1..length].strip_suffix(quote).unwrap_or_default();
                words.push(inner.replace(&quote.repeat(2), quote));
                length
            }
            _ if first == '.' || is_word(first) => {
                let length = sql.find(|letter| !is_word(letter)).unwrap_or(sql.len()).max(1);
                words.push(sql[..length].to_owned());
                length
            }
            _ => 1,
        };
        sql = &sql[length..];
    }
    words
}
