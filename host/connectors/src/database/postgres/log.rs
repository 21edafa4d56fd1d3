//! The stream of a logical replication slot, in version 1 of `pgoutput`: whole transactions, in commit order.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Buf;
use jiff::Timestamp;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::message::frontend::CopyData;
use ytferry_engine::{Error, Result};

use super::catalog;
use super::replication::{HEADER_BYTES, Replication, peek, refusal};
use crate::database::changes::Logged;
use crate::database::convert::POSTGRES_EPOCH_MICROS;
use crate::database::reader::{Reader, malformed};
use crate::database::{Chunk, Connection, Followed, Log};

/// More transactions than can be between their commit record and their visibility at once.
const RECENT_TRANSACTIONS: usize = 10_000;

pub struct SlotReader {
    session: Replication,
    parser: Parser,
}

struct Parser {
    tables: Vec<Followed>,
    /// For each table, the position of its snapshot.
    since: Vec<u64>,
    /// Where the current transaction commits.
    commit: u64,
    relations: BTreeMap<u32, Relation>,
    position: u64,
    is_inside_transaction: bool,
    recent: VecDeque<u32>,
}

/// A table as the log has it at this point.
struct Relation {
    index: usize,
    /// For each field, the present column that it fits.
    columns: Vec<Option<usize>>,
}

fn parse_position(text: &str) -> Result<u64> {
    let halves = text.split_once('/').and_then(|(high, low)| {
        Some(u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?))
    });
    halves.ok_or_else(|| Error::failed(format!("{text} is not a position in PostgreSQL's log")))
}

impl SlotReader {
    pub async fn start(mut session: Replication, log_name: &str, position: &str, tables: &[Followed]) -> Result<Self> {
        let parser = Parser {
            tables: tables.to_vec(),
            since: tables.iter().map(|table| parse_position(&table.since)).collect::<Result<_>>()?,
            commit: 0,
            relations: BTreeMap::new(),
            position: parse_position(position)?,
            is_inside_transaction: false,
            recent: VecDeque::new(),
        };
        let (slot, publication) = (escape_identifier(log_name), escape_literal(log_name));
        let options = format!("proto_version '1', publication_names {publication}");
        session.command(&format!("START_REPLICATION SLOT {slot} LOGICAL {position} ({options})"), b'W').await?;
        Ok(Self { session, parser })
    }
}

#[async_trait]
impl Log for SlotReader {
    async fn receive(&mut self) -> Result<()> {
        self.session.receive().await
    }

    fn parse(&mut self, chunk: &mut Chunk) -> Result<()> {
        let input = &mut self.session.input;
        let (mut rest, mut rows) = (&input[..], [Vec::new(), Vec::new()]);
        while !chunk.is_full()
            && let Some((tag, body)) = peek(rest)
        {
            match tag {
                b'd' => self.parser.frame(Reader(body), chunk, &mut rows)?,
                b'E' => return Err(refusal(body)),
                b'c' | b'C' => return Err(Error::transient("the database is shutting down")),
                _ => {}
            }
            rest = &rest[HEADER_BYTES + body.len()..];
        }
        input.advance(input.len() - rest.len());
        Ok(())
    }

    fn position(&self) -> String {
        format!("{:X}/{:X}", self.parser.position >> 32, self.parser.position as u32)
    }

    fn is_inside_transaction(&self) -> bool {
        self.parser.is_inside_transaction
    }

    async fn confirm(&mut self, position: &str) -> Result<()> {
        let stored = parse_position(position)?.to_be_bytes();
        let now = (Timestamp::now().as_microsecond() - POSTGRES_EPOCH_MICROS).to_be_bytes();
        let asks_for_answer = [1];
        let status = [&b"r"[..], &stored, &stored, &stored, &now, &asks_for_answer].concat();
        self.session.send(|out| CopyData::new(&status[..]).map(|data| data.write(out))).await
    }

    async fn wait_until_visible(&mut self, connection: &mut dyn Connection) -> Result<()> {
        // A transaction holds the lock on its own id until others see it.
        let query = "SELECT transactionid FROM pg_locks WHERE locktype = 'transactionid' AND granted";
        while connection.query(query).await?.iter().any(|row| self.parser.recent.contains(&row.number(0))) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }
}

impl Parser {
    fn frame<'a>(&mut self, mut frame: Reader<'a>, chunk: &mut Chunk, rows: &mut [Vec<Logged<'a>>; 2]) -> Result<()> {
        match frame.byte()? {
            // The server has sent all that concerns us up to here, which lets an idle transfer move on.
            b'k' if !self.is_inside_transaction => self.position = self.position.max(frame.big_endian(8)?),
            b'w' => {
                frame.take(24)?;
                self.message(frame, chunk, rows)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn message<'a>(
        &mut self,
        mut message: Reader<'a>,
        chunk: &mut Chunk,
        rows: &mut [Vec<Logged<'a>>; 2],
    ) -> Result<()> {
        match message.byte()? {
            b'B' => {
                self.commit = message.big_endian(8)?;
                let micros = (message.big_endian(8)? as i64).saturating_add(POSTGRES_EPOCH_MICROS);
                chunk.committed_at = Timestamp::from_microsecond(micros).ok();
                self.recent.truncate(RECENT_TRANSACTIONS);
                self.recent.push_front(message.big_endian(4)? as u32);
                self.is_inside_transaction = true;
            }
            b'C' => {
                message.take(9)?;
                (self.position, self.is_inside_transaction) = (message.big_endian(8)?, false);
            }
            b'R' => self.describe(message, chunk)?,
            b'T' => {
                let count = message.big_endian(4)?;
                message.byte()?;
                for _ in 0..count {
                    self.relation(&mut message)?.iter().for_each(|known| chunk.truncate(known.index));
                }
            }
            kind @ (b'I' | b'U' | b'D') => {
                if let Some(relation) = self.relation(&mut message)? {
                    relation.change(kind, message, &self.tables[relation.index], chunk, rows)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The table that the message names next, unless its snapshot already has this transaction.
    fn relation(&self, message: &mut Reader<'_>) -> Result<Option<&Relation>> {
        let relation = self.relations.get(&(message.big_endian(4)? as u32));
        Ok(relation.filter(|relation| self.commit >= self.since[relation.index]))
    }

    fn describe(&mut self, mut message: Reader<'_>, chunk: &mut Chunk) -> Result<()> {
        let oid = message.big_endian(4)? as u32;
        let id = oid.to_string();
        let Some(index) = self.tables.iter().position(|followed| catalog::oid(&followed.table) == id) else {
            return Ok(());
        };
        let (_namespace, _name, _identity) = (message.until_zero()?, message.until_zero()?, message.byte()?);
        let present = &self.tables[index].table.columns;
        let mut columns = Vec::new();
        for _ in 0..message.big_endian(2)? {
            let (_flags, name) = (message.byte()?, message.until_zero()?);
            let log_type = catalog::log_type(message.big_endian(4)? as u32, message.big_endian(4)? as i32);
            columns
                .push(present.iter().position(|column| column.name.as_bytes() == name && column.log_type == log_type));
        }
        chunk.doubts_tables = true;
        self.relations.insert(oid, Relation { index, columns });
        Ok(())
    }
}

impl Relation {
    fn change<'a>(
        &self,
        kind: u8,
        mut message: Reader<'a>,
        followed: &Followed,
        chunk: &mut Chunk,
        [old, new]: &mut [Vec<Logged<'a>>; 2],
    ) -> Result<()> {
        let (table, mut part) = (&followed.table, message.byte()?);
        old.clear();
        old.resize(table.columns.len(), Logged::Absent);
        new.clone_from(old);
        let has_old = part != b'N';
        if has_old {
            self.read_row(&mut message, old)?;
            // Outside the key, a null here only means that the value is not sent.
            old.iter_mut()
                .filter(|cell| part == b'K' && **cell == Logged::Null)
                .for_each(|cell| *cell = Logged::Absent);
            part = message.byte().unwrap_or_default();
        }
        if part == b'N' {
            new.clone_from(old);
            self.read_row(&mut message, new)?;
        }
        if !has_old {
            table.key.iter().for_each(|&key| old[key] = new[key]);
        }
        chunk.record(self.index, followed, (kind != b'I').then_some(&old[..]), (kind != b'D').then_some(&new[..]));
        Ok(())
    }

    /// An unchanged TOAST value leaves its cell as it is.
    fn read_row<'a>(&self, message: &mut Reader<'a>, row: &mut [Logged<'a>]) -> Result<()> {
        if message.big_endian(2)? != self.columns.len() as u64 {
            return Err(malformed());
        }
        for column in &self.columns {
            let cell = match message.byte()? {
                b'u' => continue,
                b'n' => Logged::Null,
                _ => {
                    let length = message.big_endian(4)?;
                    Logged::Value(message.take(length as usize)?)
                }
            };
            column.iter().for_each(|&column| row[column] = cell);
        }
        Ok(())
    }
}
