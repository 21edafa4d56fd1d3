//! Works out how a file is laid out, from its head.

use serde::{Deserialize, Serialize};
use ytferry_rows::lines::{Mark, check_utf8};
use ytferry_rows::text::Habits;
use ytferry_sdk::{Fault, Primitive, Result, Schema, yson};

use crate::Options;
use crate::evidence::{self, Evidence};
use crate::record::{Dialect, Record, RecordReader};

/// A survey sees exactly this much, so that it does not depend on how the input arrives. The header must lie in it.
pub(crate) const SURVEY_BYTES: usize = 1 << 20;
/// How many records decide the delimiter and the header.
const LEADING_RECORDS: usize = 40;
/// How many cells decide the habits.
const HABIT_CELLS: usize = 20_000;
pub(crate) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    pub dialect: Dialect,
    /// One for each field of a record; it may be empty.
    pub names: Vec<String>,
    pub habits: Vec<Habits>,
    /// Where the data starts, and on which line.
    pub start: usize,
    pub line: u64,
    /// A schema would not change the survey.
    pub is_certain: bool,
}

/// A record that is not blank.
struct Line {
    cells: Vec<Vec<u8>>,
    is_all_quoted: bool,
    start: (usize, u64),
    end: (usize, u64),
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    fn is_all_text(&self) -> bool {
        self.cells.iter().all(|cell| Evidence::of(cell.trim_ascii()).primitive() == Primitive::Utf8)
    }
}

fn leading_lines(dialect: Dialect, head: &[u8], is_whole: bool, mut place: (usize, u64)) -> Vec<Line> {
    let (mut reader, mut lines) = (RecordReader::new(dialect), Vec::new());
    while lines.len() < LEADING_RECORDS
        && let Record::Whole { length: length @ 1.., lines: count } = reader.read(&head[place.0..], is_whole)
    {
        let fields = reader.fields(&head[place.0..]);
        let line = Line {
            is_all_quoted: fields.clone().all(|field| field.is_quoted),
            cells: fields.map(|field| field.text.to_vec()).collect(),
            start: place,
            end: (place.0 + length, place.1 + count),
        };
        place = line.end;
        lines.extend((line.filled() > 0).then_some(line));
    }
    lines
}

/// The number of fields that most records have, and how many have it.
fn usual_width(lines: &[Line]) -> (usize, usize) {
    let count = |width| lines.iter().filter(|line| line.cells.len() == width).count();
    lines
        .iter()
        .map(|line| (line.cells.len(), count(line.cells.len())))
        .max_by_key(|&(width, count)| (count, width))
        .unwrap_or((0, 0))
}

/// Case, spaces and punctuation aside.
pub(crate) fn simplified(name: &[u8]) -> String {
    String::from_utf8_lossy(name)
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// The end of the line at `at`, with its line break.
fn line_end(head: &[u8], at: usize) -> usize {
    match memchr::memchr2(b'\n', b'\r', &head[at..]) {
        Some(length) => at + length + if head[at + length..].starts_with(b"\r\n") { 2 } else { 1 },
        None => head.len(),
    }
}

fn choose_dialect(
    options: &Options,
    stated: Option<u8>,
    head: &[u8],
    is_whole: bool,
    start: (usize, u64),
) -> (Dialect, Vec<Line>) {
    let plain =
        |delimiter| Dialect { delimiter, quoting: options.quoting != Some(false), is_padded: false, quotes_all: false };
    let read = |dialect| (dialect, leading_lines(dialect, head, is_whole, start));
    let candidates = DELIMITERS.map(|delimiter| stated.unwrap_or(delimiter));
    // Under the right delimiter the most records agree on a width. Decimal commas agree too, but not with the header.
    let best = candidates
        .into_iter()
        .flat_map(|it| [plain(it), Dialect { is_padded: it != b' ', ..plain(it) }])
        .map(read)
        .rev()
        .max_by_key(|(dialect, lines)| {
            let (width, count) = usual_width(lines);
            let is_usual = dialect.delimiter == options.usual_delimiter;
            (if width > 1 { count } else { 0 }, if width > 1 { dialect.delimiter != b',' } else { is_usual }, is_usual)
        });
    let (dialect, lines) = best.unwrap_or_else(|| read(plain(options.usual_delimiter)));
    // A file of one column may have any of the other characters in its values.
    let (width, _) = usual_width(&lines);
    let is_stray = stated.is_none() && dialect.delimiter != options.usual_delimiter && width > 1;
    if is_stray
        && lines[0].cells.len() == 1
        && lines.iter().find(|line| line.cells.len() == width).is_some_and(|line| !line.is_all_text())
        && options.header != Some(false)
    {
        return read(plain(options.usual_delimiter));
    }
    (dialect, lines)
}

impl Survey {
    pub(crate) fn new(options: &Options, schema: Option<&Schema>, head: &[u8], is_whole: bool) -> Result<Self> {
        let (head, is_whole) = (&head[..head.len().min(SURVEY_BYTES)], is_whole && head.len() <= SURVEY_BYTES);
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xD0\xCF\x11\xE0") {
            return Err(Fault::data("this is a spreadsheet or an archive, not text; save it as CSV"));
        }
        let skipped = options.skip_lines.unwrap_or(0);
        let mut start = ((0..skipped.min(head.len())).fold(0, |at, _| line_end(head, at)), skipped as u64 + 1);
        let mut stated = options.delimiter.map(|Mark(delimiter)| delimiter);
        let first_line = &head[start.0..line_end(head, start.0)];
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, rest @ ..] =
            first_line.strip_prefix(b"\"").unwrap_or(first_line)
            && rest.iter().all(|byte| byte == delimiter || b"\"\r\n".contains(byte))
        {
            (stated, start) = (stated.or(Some(*delimiter)), (start.0 + first_line.len(), start.1 + 1));
        }
        let (dialect, lines) = choose_dialect(options, stated, head, is_whole, start);
        let mut survey =
            Self { dialect, names: Vec::new(), habits: Vec::new(), start: start.0, line: start.1, is_certain: true };
        if options.header == Some(false) {
            survey.names = match (&options.columns, schema.filter(|schema| !schema.columns.is_empty())) {
                (Some(names), _) => names.clone(),
                (None, Some(schema)) => schema.columns.iter().map(|column| column.name.to_string()).collect(),
                (None, None) => vec![String::new(); usual_width(&lines).0],
            };
            survey.is_certain = options.columns.is_some();
        } else if lines.is_empty() {
            return match RecordReader::new(dialect).read(head[start.0..].trim_ascii_start(), is_whole) {
                Record::Broken(reason) => Err(Fault::data(reason).at("the header")),
                Record::Unfinished => {
                    Err(Fault::data("there is no header in the first MiB, or a quote in it is never closed"))
                }
                Record::Whole { .. } => Ok(survey),
            };
        } else {
            survey.read_header(options, schema, &lines, head, is_whole)?;
        }
        let width = survey.names.len();
        let evidence = evidence::gather(
            options,
            survey.dialect,
            &head[survey.start..],
            is_whole,
            width,
            HABIT_CELLS / width.max(1) + 100,
        );
        survey.habits = evidence.iter().map(Evidence::habits).collect();
        Ok(survey)
    }

    fn read_header(
        &mut self,
        options: &Options,
        schema: Option<&Schema>,
        lines: &[Line],
        head: &[u8],
        is_whole: bool,
    ) -> Result<()> {
        let (width, _) = usual_width(lines);
        let fullest = lines.iter().map(Line::filled).max().unwrap_or(0);
        let is_title = |line: &&Line| {
            let is_caption = line.filled() == 1 && !line.cells[0].is_empty() && fullest > 1;
            options.skip_lines.is_none()
                && (is_caption
                    || 2 * line.filled() <= fullest
                        && (line.cells.len() < width || line.cells.last().is_some_and(Vec::is_empty)))
        };
        let known: Vec<_> =
            schema.iter().flat_map(|schema| &schema.columns).map(|column| simplified(&column.name)).collect();
        let is_known = |cell: &Vec<u8>| known.contains(&simplified(cell));
        let is_named = |line: &&Line| line.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).all(is_known);
        let by_shape = lines.iter().find(|line| !is_title(line)).unwrap_or(&lines[0]);
        let by_names = lines.iter().take_while(|line| line.start <= by_shape.start).filter(is_named).last();
        let header = by_names.unwrap_or(by_shape);
        let place = format!("line {}", header.start.1);
        check_utf8(&head[header.start.0..header.end.0]).map_err(|fault| fault.at(&place))?;
        if header.cells.iter().any(|cell| cell.contains(&0)) {
            return Err(
                Fault::data("the header has NUL bytes; for UTF-16 without a BOM, set <encoding=utf-16le>").at(place)
            );
        }
        let has_title = header.start != lines[0].start;
        if by_names.is_none() && options.header.is_none() && !header.is_all_text() {
            let below = evidence::gather(
                options,
                self.dialect,
                &head[header.end.0..],
                is_whole,
                header.cells.len(),
                LEADING_RECORDS,
            );
            let is_typed = |evidence: &Evidence| evidence.primitive() != Primitive::Utf8;
            if has_title
                || header.cells.iter().zip(&below).all(|(cell, below)| {
                    is_typed(&Evidence::of(cell.trim_ascii())) || !is_typed(below) || cell.is_empty()
                })
            {
                let doubt = "this row may be the header or data; set the format's header to %true or %false, \
                             and skip_lines if there is a title";
                return Err(Fault::data(doubt).at(place));
            }
        }
        if has_title && schema.is_some() {
            ytferry_sdk::log!("the header is on {place}; what stands above it is skipped as a title");
        }
        let later_cells = &header.cells[1..];
        self.dialect.is_padded |= self.dialect.delimiter != b' '
            && !header.is_all_quoted
            && !later_cells.is_empty()
            && later_cells.iter().all(|cell| cell.starts_with(b" "));
        let needs_no_quotes = |cell: &Vec<u8>| !crate::encode::needs_quotes(cell, self.dialect.delimiter);
        self.dialect.quotes_all = lines.iter().all(|line| line.is_all_quoted || line.start < header.start)
            && header.cells.iter().any(needs_no_quotes);
        let name = |cell: &Vec<u8>| String::from_utf8_lossy(cell).trim().to_owned();
        self.names = options.columns.clone().unwrap_or_else(|| header.cells.iter().map(name).collect());
        let skipped = options.skip_after_header.unwrap_or(0).min(head.len());
        self.start = (0..skipped).fold(header.end.0, |at, _| line_end(head, at));
        (self.line, self.is_certain) = (header.end.1 + skipped as u64, !has_title);
        Ok(())
    }

    /// The name of a field, which is made up if the header has none.
    pub(crate) fn name(&self, index: usize) -> String {
        Some(self.names[index].clone())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("column_{}", index + 1))
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(yson::to_node(self).map_err(Fault::data)?.to_bytes(yson::Format::Binary))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        yson::from_node(&yson::parse(bytes).map_err(Fault::data)?).map_err(Fault::data)
    }
}
