//! Tables and their types, from `pg_catalog`.

use std::collections::HashMap;
use std::sync::Arc;

use postgres_protocol::escape::escape_identifier;
use ytferry_engine::Result;
use ytferry_model::schema::Primitive;

use crate::database::{Column, Connection, Row, Selection, Shape, Table};

/// A partitioned table counts as one, and `leaf` are the tables that hold its rows. Partitions are attached, detached
/// and emptied without a word in the log, so their files are part of its version. The size is a guess that needs no
/// lock, even for a table that has never been analysed.
const TABLES: &str = "
    SELECT c.oid, n.nspname, c.relname, c.relkind = 'p',
        coalesce(sum(greatest(leaf.relpages::int8 * current_setting('block_size')::int8,
            100 * pg_stat_get_live_tuples(leaf.oid))), 0),
        string_agg(leaf.relfilenode::text, ',' ORDER BY leaf.oid) FILTER (WHERE c.relkind = 'p'),
        c.relreplident = 'f' AND coalesce(bool_and(leaf.relreplident = 'f'), true),
        coalesce(bool_and(leaf.relreplident IN ('d', 'f') OR EXISTS (
            SELECT FROM pg_index WHERE indrelid = leaf.oid AND indisprimary AND indisreplident)), true),
        coalesce(bool_and(leaf.relpersistence = 'p'), true),
        has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
        pg_has_role(c.relowner, 'USAGE'),
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
        current_user, c.relfilenode
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN LATERAL (SELECT c.oid AS relid UNION SELECT relid FROM pg_partition_tree(c.oid) WHERE c.relkind = 'p') tree ON true
    LEFT JOIN pg_class leaf ON leaf.oid = tree.relid AND leaf.relkind <> 'p'
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_|^information_schema$'
    GROUP BY c.oid, n.oid ORDER BY n.nspname, c.relname";

const COLUMNS: &str = "
    SELECT a.attrelid, a.attname, a.atttypid, a.atttypmod, a.attndims, format_type(a.atttypid, a.atttypmod),
        a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = a.attrelid AND contype = 'n' AND a.attnum = ANY(conkey) AND NOT convalidated),
        a.atthasdef OR a.atthasmissing OR a.attnotnull OR t.typdefault IS NOT NULL, a.attnum,
        (SELECT array_position((i.indkey::int2[])[:i.indnkeyatts - 1], a.attnum)
            FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisprimary),
        scale(0::money::numeric), a.xmin
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attrelid = ANY('{OIDS}') ORDER BY a.attrelid, a.attnum";

/// Domains, and arrays in the usual syntax.
const DERIVED_TYPES: &str = "
    SELECT oid, typtype = 'd', CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, typtypmod, typndims
    FROM pg_type WHERE typtype = 'd' OR typinput = 'array_in'::regproc AND typdelim = ','";

/// The types whose binary form is their text.
const PLAIN_TEXT_TYPES: [u32; 4] = [25, 114, 1042, 1043];

pub async fn tables(connection: &mut dyn Connection, selection: &Selection) -> Result<Vec<Arc<Table>>> {
    let mut found = connection.query(TABLES).await?;
    found.retain(|row| selection.has_table(&row.text(1), &row.text(2)));
    let oids: Vec<_> = found.iter().map(|row| row.text(0)).collect();
    let mut columns = HashMap::<_, Vec<_>>::new();
    for row in connection.query(&COLUMNS.replace("OIDS", &oids.join(","))).await? {
        columns.entry(row.text(0)).or_default().push(row);
    }
    let derived = connection.query(DERIVED_TYPES).await?.into_iter().map(|row| (row.number(0), row)).collect();
    let describe = |row: &Row| Some(table(row, &columns.remove(&row.text(0))?, &derived, selection).into());
    Ok(found.iter().filter_map(describe).collect())
}

fn table(row: &Row, columns: &[Row], derived: &HashMap<u32, Row>, selection: &Selection) -> Table {
    let (namespace, name) = (row.text(1), row.text(2));
    let quoted = format!("{}.{}", escape_identifier(&namespace), escape_identifier(&name));
    let mut key: Vec<_> = (0..columns.len()).filter(|&index| columns[index].bytes(9).is_some()).collect();
    key.sort_by_key(|&index| columns[index].number::<u32>(9));
    let column = |row: &Row| {
        let shape = match shape(row.number(2), row.number(3), row.number(4), row.number(10), derived) {
            _ if selection.wants_text(&namespace, &name, &row.text(1)) => Shape::Text,
            Shape::List(_) | Shape::Interval if row.bytes(9).is_some() => Shape::Text,
            shape => shape,
        };
        let log_type = log_type(row.number(2), row.number(3));
        let sql_name = escape_identifier(&row.text(1));
        let sql_value = match PLAIN_TEXT_TYPES.contains(&row.number(2)) {
            true => sql_name.clone(),
            // The type's own output, as in the log. A cast to text may differ from it.
            false => format!("CASE num_nulls({sql_name}) WHEN 0 THEN concat({sql_name}) END"),
        };
        Column {
            name: row.text(1),
            sql_name,
            sql_value,
            source_type: row.text(5),
            version: format!("{} {log_type}", row.text(8)),
            is_nullable: !row.is_true(6),
            has_default: row.is_true(7),
            shape,
            log_type,
        }
    };
    let user = escape_identifier(&row.text(12));
    let log_obstacles = [
        (key.is_empty(), "it has no primary key".to_owned()),
        (row.is_true(11), "its primary key is deferrable, so two rows may share a key for a while".to_owned()),
        (!row.is_true(7), format!("the log lacks its keys: ALTER TABLE {quoted} REPLICA IDENTITY DEFAULT")),
        (!row.is_true(8), format!("it is unlogged: ALTER TABLE {quoted} SET LOGGED")),
        (!row.is_true(10), format!("only its owner may publish it: GRANT the owner's role TO {user}")),
    ];
    Table {
        columns: columns.iter().map(column).collect(),
        sql_name: if row.is_true(3) { quoted.clone() } else { format!("ONLY {quoted}") },
        version: format!("{} {}", row.text(0), row.text(5)),
        rewrite_marks: [row.text(13), columns.iter().map(|column| column.text(11)).collect::<Vec<_>>().join(" ")],
        short_name: if namespace == "public" { name.clone() } else { format!("{namespace}.{name}") },
        logs_old_rows: row.is_true(6),
        bytes: row.number(4),
        read_obstacle: (!row.is_true(9)).then(|| {
            let schema = escape_identifier(&namespace);
            format!("it cannot be read: GRANT USAGE ON SCHEMA {schema} TO {user}; GRANT SELECT ON {quoted} TO {user}")
        }),
        log_obstacle: log_obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle)),
        namespace,
        name,
        key,
    }
}

/// The table's object id, with which its version starts.
pub fn oid(table: &Table) -> &str {
    table.version.split(' ').next().unwrap_or_default()
}

pub fn log_type(oid: u32, modifier: i32) -> String {
    format!("{oid} {modifier}")
}

fn shape(oid: u32, modifier: i32, dimensions: u32, money_scale: u8, derived: &HashMap<u32, Row>) -> Shape {
    match (oid, derived.get(&oid)) {
        (_, Some(domain)) if domain.is_true(1) => {
            shape(domain.number(2), domain.number(3), domain.number(4), money_scale, derived)
        }
        (_, Some(array)) => match shape(array.number(2), modifier, 0, money_scale, derived) {
            item if dimensions > 1 || matches!(item, Shape::List(_)) => Shape::Text,
            item => Shape::List(item.into()),
        },
        (16, _) => Shape::Boolean,
        (17, _) => Shape::HexBytes,
        (20, _) => Shape::Integer(Primitive::Int64),
        (21, _) => Shape::Integer(Primitive::Int16),
        (23, _) => Shape::Integer(Primitive::Int32),
        (114 | 3802, _) => Shape::Json,
        (700, _) => Shape::Float,
        (701, _) => Shape::Double,
        (790, _) => Shape::Money { scale: money_scale },
        (1082, _) => Shape::Date,
        (1083, _) => Shape::Time,
        (1114 | 1184, _) => Shape::Timestamp,
        (1186, _) => Shape::Interval,
        (1700, _) => Shape::decimal(((modifier - 4) >> 16).into(), ((modifier - 4) & 0xFFFF).into()),
        _ => Shape::Text,
    }
}
