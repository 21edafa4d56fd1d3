//! The binary log, in its row format.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use ytferry_engine::{Error, Result};

use super::connection::{Session, explain};
use super::statement::{Effect, Statement};
use super::values::{LoggedColumn, describe_columns};
use crate::database::changes::Logged;
use crate::database::reader::{Reader, malformed};
use crate::database::{Chunk, Connection, Followed, Log, Table, log_gap};

const QUERY: u8 = 2;
const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;
const COMMIT: u8 = 16;
const LOAD_QUERY: u8 = 18;
const TABLE_MAP: u8 = 19;
const INCIDENT: u8 = 26;
const HEARTBEAT: u8 = 27;
const INSERT: u8 = 30;
const UPDATE: u8 = 31;
const DELETE: u8 = 32;
const PREVIOUS_GTIDS: u8 = 35;
const XA_PREPARE: u8 = 38;
const PARTIAL_UPDATE: u8 = 39;
const HEARTBEAT_V2: u8 = 41;

#[derive(Clone)]
pub struct Position {
    pub file: String,
    pub offset: u64,
}

impl Position {
    /// Files are numbered, and the number may outgrow its six digits.
    fn order(&self, offset: u64) -> (usize, &str, u64) {
        (self.file.len(), &self.file, offset)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.offset)
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text
            .rsplit_once(':')
            .and_then(|(file, offset)| Some(Self { file: file.into(), offset: offset.parse().ok()? }));
        parsed.ok_or_else(|| Error::failed(format!("{text} is not a position in MySQL's log")))
    }
}

pub struct BinlogReader {
    events: BinlogStream,
    received: Option<Event>,
    parser: Parser,
}

struct Parser {
    tables: Vec<Followed>,
    /// For each table, the position of its snapshot.
    since: Vec<Position>,
    /// The followed tables of the current transaction, by the ids that it gives them.
    mapped: HashMap<u64, (usize, Vec<LoggedColumn>)>,
    position: Position,
    /// The end of the last event in the position's file, or `None` before the first file has introduced itself.
    reached: Option<u64>,
    is_inside_transaction: bool,
    /// Whether rows have come without the names of their columns, as they do unless `binlog_row_metadata` is `FULL`.
    lacks_names: bool,
}

impl BinlogReader {
    pub async fn start(mut session: Session, position: Position, tables: &[Followed]) -> Result<Self> {
        let settings = "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000";
        session.query(settings).await?;
        let lacks_names = session.query_one("SELECT @@global.binlog_row_metadata").await?.text(0) != "FULL";
        // Two readers with one id push each other out, so each connection has its own.
        let server_id = session.0.id() | 1 << 31;
        if position.offset > u32::MAX.into() {
            return Err(log_gap("the position is past 4 GiB in its file"));
        }
        let request =
            BinlogStreamRequest::new(server_id).with_filename(position.file.as_bytes()).with_pos(position.offset);
        let events = session.0.get_binlog_stream(request).await.map_err(explain)?;
        let parser = Parser {
            tables: tables.to_vec(),
            since: tables.iter().map(|table| table.since.parse()).collect::<Result<_>>()?,
            mapped: HashMap::new(),
            position,
            reached: None,
            is_inside_transaction: false,
            lacks_names,
        };
        Ok(Self { events, received: None, parser })
    }
}

#[async_trait]
impl Log for BinlogReader {
    async fn receive(&mut self) -> Result<()> {
        let event = self.events.next().await.ok_or_else(|| Error::transient("the database is shutting down"))?;
        self.received = Some(event.map_err(explain)?);
        Ok(())
    }

    fn parse(&mut self, chunk: &mut Chunk) -> Result<()> {
        while let Some(event) = self.received.take() {
            self.parser.event(&event, chunk)?;
            if !chunk.is_full() {
                self.receive().now_or_never().transpose()?;
            }
        }
        Ok(())
    }

    fn position(&self) -> String {
        self.parser.position.to_string()
    }

    fn is_inside_transaction(&self) -> bool {
        self.parser.is_inside_transaction
    }

    async fn wait_until_visible(&mut self, connection: &mut dyn Connection) -> Result<()> {
        // A transaction is in this state from before it is logged until it is visible. Each is waited for once.
        let query = "SELECT id FROM information_schema.processlist
            WHERE state LIKE 'waiting for handler commit' OR state LIKE 'waiting for semi-sync%'";
        let mut committing = connection.query_texts(query).await?;
        while !committing.is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            let still = connection.query_texts(query).await?;
            committing.retain(|session| still.contains(session));
        }
        Ok(())
    }
}

impl Parser {
    fn event(&mut self, event: &Event, chunk: &mut Chunk) -> Result<()> {
        let (header, mut body) = (event.header(), Reader(event.data()));
        let kind = header.event_type_raw();
        let Some(before) = self.reached.or((kind == FORMAT_DESCRIPTION).then_some(0)) else { return Ok(()) };
        // Events inside a compressed transaction have no offset of their own, and a huge transaction can overflow
        // the 32 bits of one. The file ends after that.
        let end = if kind == HEARTBEAT || kind == HEARTBEAT_V2 { before } else { before.max(header.log_pos().into()) };
        self.reached = Some(end);
        let mut ends_transaction = matches!(kind, COMMIT | XA_PREPARE);
        match kind {
            ROTATE => {
                let offset = body.little_endian(8)?;
                self.position = Position { offset, file: String::from_utf8_lossy(body.0).into_owned() };
                (self.reached, self.is_inside_transaction) = (Some(offset), false);
            }
            QUERY => ends_transaction = self.statement(&Statement::parse(body)?, chunk),
            PREVIOUS_GTIDS => self.position.offset = self.position.offset.max(end),
            TABLE_MAP => self.map_table(body, chunk)?,
            INSERT | UPDATE | DELETE => self.rows(kind, body, chunk)?,
            PARTIAL_UPDATE => {
                self.mapped.get(&body.little_endian(6)?).iter().for_each(|(index, _)| chunk.ask_for_copy(*index))
            }
            // Some session has other settings than the server, or the server has lost changes.
            LOAD_QUERY | INCIDENT => {
                self.live_tables().for_each(|(index, _)| chunk.ask_for_copy(index));
                ends_transaction = kind != LOAD_QUERY;
            }
            _ => {}
        }
        if ends_transaction {
            self.position.offset = self.position.offset.max(end);
            self.is_inside_transaction = false;
            self.mapped.clear();
            chunk.committed_at = Timestamp::from_second(header.timestamp().into()).ok();
        }
        Ok(())
    }

    /// The tables whose snapshots are older than the current event.
    fn live_tables(&self) -> impl Iterator<Item = (usize, &Table)> {
        let now = self.position.order(self.reached.unwrap_or_default());
        let is_live = move |index: &usize| now > self.since[*index].order(self.since[*index].offset);
        (0..self.tables.len()).filter(is_live).map(|index| (index, &*self.tables[index].table))
    }

    /// Whether it ends a transaction.
    fn statement(&mut self, statement: &Statement, chunk: &mut Chunk) -> bool {
        self.is_inside_transaction |= statement.begins();
        chunk.doubts_tables |= statement.defines();
        for (index, table) in self.live_tables() {
            match statement.effect_on(table, self.lacks_names) {
                Effect::None => {}
                Effect::Empties => chunk.truncate(index),
                Effect::Unknown => chunk.ask_for_copy(index),
            }
        }
        statement.ends() || !self.is_inside_transaction
    }

    fn map_table(&mut self, mut body: Reader<'_>, chunk: &mut Chunk) -> Result<()> {
        let (id, _flags) = (body.little_endian(6)?, body.take(2)?);
        let (namespace, _, name, _) = (body.packed_string()?, body.byte()?, body.packed_string()?, body.byte()?);
        let is_it = |(_, table): &(_, &Table)| table.name.as_bytes() == name && table.namespace.as_bytes() == namespace;
        self.mapped.remove(&id);
        let found = self.live_tables().find(is_it);
        if let Some((index, table)) = found {
            match describe_columns(body, table)? {
                Some(columns) => drop(self.mapped.insert(id, (index, columns))),
                None => chunk.ask_for_copy(index),
            }
        }
        Ok(())
    }

    fn rows(&mut self, kind: u8, mut body: Reader<'_>, chunk: &mut Chunk) -> Result<()> {
        let Some((index, columns)) = self.mapped.get(&body.little_endian(6)?) else { return Ok(()) };
        let (followed, _flags, extra) = (&self.tables[*index], body.take(2)?, body.little_endian(2)?);
        body.take((extra as usize).saturating_sub(2))?;
        if body.packed()? != columns.len() as u64 {
            return Err(malformed());
        }
        let table = &*followed.table;
        let first_sent = body.take(columns.len().div_ceil(8))?;
        let second_sent = if kind == UPDATE { body.take(first_sent.len())? } else { &[] };
        let (mut first, mut second) = (Image::default(), Image::default());
        while !body.0.is_empty() {
            first.read(&mut body, columns, first_sent, table)?;
            let first = first.cells();
            match kind {
                INSERT => chunk.record(*index, followed, None, Some(&first)),
                DELETE => chunk.record(*index, followed, Some(&first), None),
                _ => {
                    second.read(&mut body, columns, second_sent, table)?;
                    let mut new = second.cells();
                    for &key in table.key.iter().filter(|&&key| second.spans[key].is_none()) {
                        new[key] = first[key];
                    }
                    chunk.record(*index, followed, Some(&first), Some(&new));
                }
            }
        }
        Ok(())
    }
}

/// One row of the log, as the text that a query would give.
#[derive(Default)]
struct Image {
    text: Vec<u8>,
    /// For each present column, whether it is known, and where its text is unless it is null.
    spans: Vec<Option<Option<std::ops::Range<usize>>>>,
}

impl Image {
    fn read(&mut self, body: &mut Reader<'_>, columns: &[LoggedColumn], sent: &[u8], table: &Table) -> Result<()> {
        let is_set = |bits: &[u8], index: usize| bits[index / 8] >> (index % 8) & 1 == 1;
        let sent = || columns.iter().enumerate().filter(|(index, _)| is_set(sent, *index)).map(|(_, column)| column);
        let nulls = body.take(sent().count().div_ceil(8))?;
        self.text.clear();
        self.spans.clear();
        self.spans.resize(table.columns.len(), None);
        for (index, column) in sent().enumerate() {
            let start = self.text.len();
            let span = match is_set(nulls, index) {
                true => Some(None),
                false => column.write_text(body, &mut self.text)?.then_some(Some(start..self.text.len())),
            };
            if let Some(present) = column.present {
                self.spans[present] = span;
            }
        }
        Ok(())
    }

    fn cells(&self) -> Vec<Logged<'_>> {
        let cell = |span: &Option<Option<_>>| match span {
            Some(Some(span)) => Logged::Value(&self.text[std::ops::Range::clone(span)]),
            Some(None) => Logged::Null,
            None => Logged::Absent,
        };
        self.spans.iter().map(cell).collect()
    }
}
