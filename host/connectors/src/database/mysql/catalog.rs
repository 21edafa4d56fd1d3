//! The tables of the URL's database and their types, from `information_schema`.

use std::collections::BTreeMap;
use std::sync::Arc;

use ytferry_engine::Result;
use ytferry_model::schema::Primitive;

use super::values::{Charset, UNSIGNED};
use crate::database::{Column, Connection, Row, Selection, Shape, Table};

const TABLES: &str = "
    SELECT table_name, table_schema, engine, data_length, CURRENT_USER() FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'";

const COLUMNS: &str = "
    SELECT table_name, column_name, data_type, column_type, is_nullable = 'YES', numeric_precision, numeric_scale,
        character_set_name, column_default IS NOT NULL OR is_nullable = 'NO' OR extra <> '',
        FIND_IN_SET('select', privileges) > 0, datetime_precision
    FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position";

const KEYS: &str = "
    SELECT table_name, column_name FROM information_schema.statistics
    WHERE table_schema = DATABASE() AND index_name = 'PRIMARY' ORDER BY seq_in_index";

const CASCADES: &str = "
    SELECT table_name, constraint_name FROM information_schema.referential_constraints
    WHERE constraint_schema = DATABASE()
    AND (delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR update_rule NOT IN ('RESTRICT', 'NO ACTION'))";

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

async fn by_table(connection: &mut dyn Connection, query: &str) -> Result<BTreeMap<String, Vec<Row>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    connection.query(query).await?.into_iter().for_each(|row| groups.entry(row.text(0)).or_default().push(row));
    Ok(groups)
}

pub async fn tables(connection: &mut dyn Connection, selection: &Selection) -> Result<Vec<Arc<Table>>> {
    let found = by_table(connection, TABLES).await?;
    let (mut columns, mut keys) = (by_table(connection, COLUMNS).await?, by_table(connection, KEYS).await?);
    // Until 9.6 InnoDB runs cascades itself, and the binary log never hears of them.
    let native = connection.query("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'").await?;
    let logs_cascades = native.first().is_some_and(|variable| variable.text(1) == "OFF");
    let cascades = if logs_cascades { BTreeMap::new() } else { by_table(connection, CASCADES).await? };

    let describe = |row: &Row| {
        let (name, namespace) = (row.text(0), row.text(1));
        let rows = columns.remove(&name)?;
        let columns: Vec<_> =
            rows.iter().map(|row| column(row, selection.wants_text(&namespace, &name, &row.text(1)))).collect();
        let position = |key: &Row| columns.iter().position(|column| column.name == key.text(1));
        let key: Vec<_> = keys.remove(&name).iter().flatten().map(position).collect::<Option<_>>().unwrap_or_default();
        let sql_name = format!("{}.{}", quote(&namespace), quote(&name));
        let read_obstacle = if row.text(2) != "InnoDB" {
            Some(format!("its engine, {}, has no snapshots: ALTER TABLE {sql_name} ENGINE = InnoDB", row.text(2)))
        } else {
            (!rows.iter().all(|row| row.is_true(9)))
                .then(|| format!("it cannot be read: GRANT SELECT ON {sql_name} TO {}", row.text(4)))
        };
        let log_obstacle = if key.is_empty() {
            Some("it has no primary key".to_owned())
        } else if key.iter().any(|&key| Charset::of(&columns[key]) == Charset::Other) {
            Some("its key is in a character set other than utf8mb4, utf8mb3, latin1 and ascii".to_owned())
        } else {
            let cascade = cascades.get(&name).and_then(|rows| rows.first());
            cascade.map(|row| format!("the foreign key {} cascades, which this server does not log", row.text(1)))
        };
        let version = key.iter().map(|&key| columns[key].sql_name.as_str()).collect();
        let bytes = row.number(3);
        Some(Arc::new(Table {
            short_name: name.clone(),
            namespace,
            name,
            sql_name,
            columns,
            key,
            version,
            rewrite_marks: Default::default(),
            logs_old_rows: true,
            bytes,
            read_obstacle,
            log_obstacle,
        }))
    };
    Ok(found
        .values()
        .flatten()
        .filter(|row| selection.has_table(&row.text(1), &row.text(0)))
        .filter_map(describe)
        .collect())
}

fn column(row: &Row, as_text: bool) -> Column {
    let (kind, sql_name, charset) = (row.text(2), quote(&row.text(1)), row.text(7));
    let is_unsigned = charset.is_empty() && row.text(3).contains(UNSIGNED);
    let integer = |signed, unsigned| Shape::Integer(if is_unsigned { unsigned } else { signed });
    let shape = match kind.as_str() {
        "tinyint" => integer(Primitive::Int8, Primitive::Uint8),
        "smallint" => integer(Primitive::Int16, Primitive::Uint16),
        "mediumint" | "int" => integer(Primitive::Int32, Primitive::Uint32),
        "bigint" => integer(Primitive::Int64, Primitive::Uint64),
        "year" => Shape::Integer(Primitive::Uint16),
        "bit" => Shape::Integer(Primitive::Uint64),
        "float" => Shape::Float,
        "double" => Shape::Double,
        "decimal" => Shape::decimal(row.number(5), row.number(6)),
        "date" => Shape::Date,
        "datetime" | "timestamp" => Shape::Timestamp,
        "time" => Shape::Time,
        "json" => Shape::Json,
        _ if charset.is_empty() || charset == "binary" => Shape::Bytes,
        _ => Shape::Text,
    };
    let sql_value = match kind.as_str() {
        // The text of a FLOAT has only six digits.
        "float" | "double" => format!("CAST({sql_name} AS DOUBLE)"),
        _ if kind == "bit" || kind == "year" || is_unsigned && row.text(3).contains("zerofill") => {
            format!("{sql_name} + 0")
        }
        _ => sql_name.clone(),
    };
    let log_type = if is_unsigned { UNSIGNED.to_owned() } else { charset };
    Column {
        name: row.text(1),
        shape: if as_text && !matches!(shape, Shape::Bytes | Shape::Float | Shape::Double) {
            Shape::Text
        } else {
            shape
        },
        source_type: row.text(3),
        version: format!("{kind} {} {} {log_type}", row.text(6), row.text(10)),
        is_nullable: row.is_true(4),
        has_default: row.is_true(8),
        sql_name,
        sql_value,
        log_type,
    }
}
