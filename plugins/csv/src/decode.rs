use ytferry_rows::lines::{self, check_utf8};
use ytferry_rows::text::{Form, Habits};
use ytferry_rows::{Pending, Rows};
use ytferry_sdk::{BATCH_BYTES, Cell, Decoded, Decoder, Fault, Primitive, Result, Schema, Split};

use crate::record::{Dialect, Field, Record, RecordReader};
use crate::survey::{DELIMITERS, SURVEY_BYTES, Survey, simplified};
use crate::{Options, plain_rows};

/// Where one field of every record goes.
pub(crate) struct Target {
    name: String,
    /// Its place in the schema.
    pub column: Option<usize>,
    pub form: Form,
    pub habits: Habits,
    pub is_nullable: bool,
}

struct Table {
    reader: RecordReader,
    targets: Vec<Target>,
    /// How many fields a record must have: those after it have no names.
    least_fields: usize,
    dialect: Dialect,
    /// Whether the fast path can read records of this file.
    is_plain: bool,
    scratch: Vec<u8>,
}

impl Table {
    fn new(options: &Options, survey: &Survey, schema: &Schema) -> Result<Self> {
        let simple_names: Vec<_> = schema.columns.iter().map(|column| simplified(&column.name)).collect();
        let mut is_taken = vec![false; schema.columns.len()];
        let mut targets = Vec::new();
        for (index, habits) in survey.habits.iter().enumerate() {
            let name = survey.name(index);
            let column = schema.position(&name).or_else(|| {
                let simple = simplified(name.as_bytes());
                let mut alike = (0..simple_names.len()).filter(|&at| simple_names[at] == simple);
                alike.next().filter(|_| alike.next().is_none())
            });
            let form = match column.map(|at| Form::new(&schema.columns[at].ty, options.modes())) {
                None if schema.strict && !survey.names[index].is_empty() => {
                    return Err(Fault::data(schema.unknown_column(&name)).at("the header"));
                }
                // Whole records are checked for UTF-8.
                None | Some(Form::Bytes(Primitive::Utf8 | Primitive::Json)) => Form::Bytes(Primitive::String),
                Some(form) => form,
            };
            if column.is_some_and(|at| std::mem::replace(&mut is_taken[at], true)) {
                return Err(Fault::data("it occurs twice").in_column(name).at("the header"));
            }
            let is_nullable = column.is_none_or(|at| schema.columns[at].ty.is_nullable());
            targets.push(Target { name, column, form, habits: *habits, is_nullable });
        }
        let least_fields =
            survey.names.iter().rposition(|name| !name.is_empty()).map_or(targets.len(), |last| last + 1);
        let dialect = survey.dialect;
        let is_plain = !(dialect.is_padded || dialect.quotes_all)
            && DELIMITERS.contains(&dialect.delimiter)
            && options.null_values.is_empty()
            && targets.iter().all(|target| target.column.is_some() && !matches!(target.form, Form::Node(_)));
        Ok(Self { reader: RecordReader::new(dialect), targets, least_fields, dialect, is_plain, scratch: Vec::new() })
    }

    /// Stores the record that was last read from `raw`, unless it is blank.
    #[inline]
    fn store(&mut self, options: &Options, raw: &[u8], rows: &mut Rows) -> Result<()> {
        let is_empty =
            |field: Field| (!field.is_quoted || self.dialect.quotes_all) && field.text.trim_ascii().is_empty();
        let count = self.reader.len();
        if self.reader.fields(raw).all(is_empty) {
            // With one column, a blank line is the only way to write null.
            let is_null = matches!(&self.targets[..], [only] if only.is_nullable);
            if !(is_null || options.keep_blank_rows && count >= self.least_fields) {
                return Ok(());
            }
        }
        if count < self.least_fields
            || count > self.targets.len() && !self.reader.fields(raw).skip(self.targets.len()).all(is_empty)
        {
            return Err(Fault::data(format!("the row has {count} fields, and the header has {}", self.targets.len())));
        }
        for (target, Field { text, is_quoted }) in self.targets.iter().zip(self.reader.fields(raw)) {
            let is_null = if target.form.is_bytes() {
                let is_literal = is_quoted && !self.dialect.quotes_all;
                target.is_nullable && !is_literal && (text.is_empty() || options.is_null(text))
            } else {
                text.trim_ascii_start().is_empty() || options.is_null(text)
            };
            match target.column {
                Some(_) if is_null && target.is_nullable => {}
                Some(column) if is_null => rows.push(column, Cell::Null)?,
                Some(column) => {
                    let cell = target.form.read(text, target.habits, &mut self.scratch);
                    rows.push(column, cell.map_err(|fault| fault.in_column(&target.name))?)?;
                }
                None if is_null => {}
                None => rows.push_other(target.name.as_bytes(), Cell::String(text))?,
            }
        }
        rows.end_row(raw.len())
    }
}

pub(crate) struct CsvDecoder {
    options: Options,
    pending: Pending,
    rows: Rows,
    /// `None` until the survey has been made.
    table: Option<Table>,
    line: u64,
}

impl CsvDecoder {
    pub(crate) fn new(options: Options, schema: &Schema, split: Option<&Split>) -> Result<Self> {
        let (line, survey) = lines::read_context(split);
        let table = survey.map(|survey| Table::new(&options, &Survey::from_bytes(survey)?, schema)).transpose()?;
        Ok(Self { options, pending: Pending::default(), rows: Rows::new(schema), table, line })
    }

    fn fill(&mut self) -> Result<()> {
        let Some(table) = self.table.as_mut().filter(|_| self.pending.is_ready()) else { return Ok(()) };
        let ahead = &self.pending.rest()[..self.pending.rest().len().min(2 * BATCH_BYTES)];
        let utf8_until = self.pending.offset() + lines::utf8_length(ahead) as u64;
        while self.pending.is_ready() && !self.rows.is_full() {
            let input = self.pending.rest();
            if table.is_plain {
                let text = &input[..utf8_until.saturating_sub(self.pending.offset()) as usize];
                if let Some(length) =
                    plain_rows::read(&table.targets, table.dialect, text, &mut self.rows, &mut table.scratch)
                {
                    self.pending.skip(length);
                    self.line += 1;
                    continue;
                }
                self.rows.abandon_row();
            }
            match table.reader.read(input, self.pending.has_ended()) {
                Record::Whole { length, lines } => {
                    let raw = &input[..length];
                    check_utf8(raw)?;
                    if let Err(fault) = table.store(&self.options, raw, &mut self.rows) {
                        self.rows.reject(fault.at(format_args!("line {}", self.line)), raw.trim_ascii_end());
                    }
                    self.pending.consume(length)?;
                    self.line += lines;
                }
                Record::Unfinished => self.pending.wait()?,
                Record::Broken(reason) => return Err(Fault::data(reason)),
            }
        }
        Ok(())
    }
}

impl Decoder for CsvDecoder {
    ytferry_rows::keep_input_pending!();

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        let (head, has_ended) = (self.pending.rest(), self.pending.has_ended());
        if self.table.is_none() && (has_ended || head.len() > SURVEY_BYTES) {
            let survey = Survey::new(&self.options, Some(self.rows.schema()), head, has_ended)?;
            self.table = Some(Table::new(&self.options, &survey, self.rows.schema())?);
            self.pending.skip(survey.start);
            self.line = survey.line;
        }
        self.fill().map_err(|fault| fault.at(format_args!("line {}", self.line)))?;
        Ok(self.rows.take())
    }
}
