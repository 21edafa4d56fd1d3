//! Which rows of a table are new, by a column whose values only grow.
//!
//! A transaction can commit after others that took larger values, and a row can share the largest value. So each run
//! reads from a floor up, the floor included, and the floor rises to a value only when every transaction that was open
//! when that was seen has ended. Upserts make the overlap harmless. Appends leave out the rows that they remember.

use ytferry_connectors::database::{Column, Condition, Connection, Database, Snapshot, Table};
use ytferry_engine::{Error, Result};

use crate::transfer::spec::CursorColumn;
use crate::transfer::state::Cursor;

/// They are kept in an attribute and sent in a query.
const MOST_REMEMBERED: usize = 10_000;

/// One table's cursor during one run.
pub struct Reading<'a> {
    database: &'a dyn Database,
    table: &'a Table,
    column: &'a Column,
    appends: bool,
    /// As the last run left it.
    before: Cursor,
    largest: Option<String>,
}

impl<'a> Reading<'a> {
    pub fn new(
        database: &'a dyn Database,
        table: &'a Table,
        choice: &CursorColumn,
        stored: Option<&Cursor>,
        appends: bool,
    ) -> Result<Self> {
        let name = match choice {
            CursorColumn::Everywhere(name) => Some(name),
            CursorColumn::ByTable(names) => names.get(&table.full_name()).or(names.get(&table.name)),
        };
        let name = name.ok_or_else(|| Error::spec("`cursor_column` names no column for it"))?;
        let column = table.columns.iter().find(|column| column.name == *name);
        let column =
            column.ok_or_else(|| Error::spec(table.schema().unknown_column(name)).context("`cursor_column`"))?;
        let fault = match stored {
            _ if !column.shape.can_be_cursor() => "is not a number, a date or a timestamp",
            _ if appends && table.key.is_empty() => "needs a primary key beside it, to tell loaded rows from new ones",
            Some(stored) if stored.column != *name => "is not the one that the transfer was started with",
            _ => {
                let before = stored.cloned().unwrap_or(Cursor { column: name.clone(), ..Cursor::default() });
                return Ok(Self { database, table, column, appends, before, largest: None });
            }
        };
        Err(Error::spec(format!("the cursor `{name}` {fault}")))
    }

    /// The first step: the open transactions must be listed after this, and the snapshot opened after that.
    pub async fn look(&mut self, connection: &mut dyn Connection) -> Result<()> {
        let Column { name, sql_name, sql_value, is_nullable, .. } = self.column;
        let from = &self.table.sql_name;
        if *is_nullable
            && !connection.query(&format!("SELECT 1 FROM {from} WHERE {sql_name} IS NULL LIMIT 1")).await?.is_empty()
        {
            return Err(Error::failed(format!(
                "the cursor `{name}` is null in some rows, which would never be loaded"
            ))
            .with_hint("fill it in, and declare it NOT NULL"));
        }
        let rows = format!("SELECT {sql_name} FROM {from} WHERE {sql_name} IS NOT NULL ORDER BY 1 DESC LIMIT 1");
        self.largest = connection.query_texts(&format!("SELECT {sql_value} FROM ({rows}) largest")).await?.pop();
        Ok(())
    }

    /// The rows to load, and the cursor to store with them.
    pub async fn advance(&self, open: &[String], snapshot: &Snapshot) -> Result<(Condition, Cursor)> {
        let mut after = self.before.clone();
        let has_ended = |(_, awaited): &mut (String, Vec<String>)| !awaited.iter().any(|name| open.contains(name));
        after.floor = after.next_floor.take_if(has_ended).map(|(value, _)| value).or(after.floor);
        match self.largest.clone() {
            Some(largest) if open.is_empty() => after.floor = Some(largest),
            Some(largest) => _ = after.next_floor.get_or_insert((largest, open.to_vec())),
            None => {}
        }
        let mut sql = self.unread(&self.before);
        if self.appends {
            self.remember(&mut after, snapshot).await?;
            if !self.before.loaded.is_empty() {
                let digests =
                    self.before.loaded.iter().filter(|digest| digest.bytes().all(|byte| byte.is_ascii_hexdigit()));
                sql +=
                    &format!(" AND {} NOT IN ('{}')", self.digest(), digests.cloned().collect::<Vec<_>>().join("','"));
            }
        }
        Ok((Condition { sql, is_narrow: self.before.floor.is_some() }, after))
    }

    async fn remember(&self, after: &mut Cursor, snapshot: &Snapshot) -> Result<()> {
        if let Some(known) = self.before.crowd
            && self.count_at_floor(&self.before, snapshot).await? > known
        {
            let reason =
                format!("rows were added with a value of `{}` that over {MOST_REMEMBERED} share", self.column.name);
            return Err(Error::failed(format!("{reason}, so they cannot be told from those that were appended"))
                .with_hint("use a finer cursor, or a `dynamic_load`, which can take a row twice"));
        }
        after.crowd = after.crowd.filter(|_| after.floor == self.before.floor);
        loop {
            let (digest, from, unread) = (self.digest(), &self.table.sql_name, self.unread(after));
            let query = format!("SELECT {digest} FROM {from} WHERE {unread} LIMIT {}", MOST_REMEMBERED + 1);
            after.loaded = snapshot.query(&query).await?.iter().map(|row| row.text(0)).collect();
            match after.loaded.len() {
                ..=MOST_REMEMBERED => return Ok(()),
                _ if after.crowd.is_none() && after.next_floor.is_none() && after.floor.is_some() => {
                    after.crowd = Some(self.count_at_floor(after, snapshot).await?);
                }
                _ => return Err(Error::transient("open transactions may still add rows, and must end first")),
            }
        }
    }

    async fn count_at_floor(&self, cursor: &Cursor, snapshot: &Snapshot) -> Result<u64> {
        let query = format!("SELECT count(*) FROM {} WHERE {}", self.table.sql_name, self.compare("=", cursor));
        Ok(snapshot.query(&query).await?.first().map_or(0, |row| row.number(0)))
    }

    fn unread(&self, cursor: &Cursor) -> String {
        self.compare(if cursor.crowd.is_some() { ">" } else { ">=" }, cursor)
    }

    fn compare(&self, operator: &str, cursor: &Cursor) -> String {
        let floor = cursor.floor.as_ref().map(|floor| self.database.literal(self.column, floor.as_bytes()));
        floor.map_or("TRUE".to_owned(), |floor| format!("{} {operator} {floor}", self.column.sql_name))
    }

    fn digest(&self) -> String {
        let key = self.table.key.iter().map(|&index| &self.table.columns[index]);
        self.database.digest(&key.chain([self.column]).collect::<Vec<_>>())
    }
}
