//! The rows that are measured when the user brings none.

use ytferry_engine::{Error, Result};
use ytferry_model::batch::{BATCH_BYTES, Batch, Cell};
use ytferry_model::schema::{Column, Primitive, Schema, Type};

const CITIES: [&str; 6] = ["Berlin", "São Paulo", "Nairobi", "Osaka", "Казань", "Toronto"];
const GOODS: [&str; 8] = ["kettle", "lamp", "notebook", "headphones", "boots", "tent", "novel", "charger"];
const FIRST_MICROSECOND: u64 = 1_700_000_000_000_000;

/// The same rows every time, at least `bytes` of them.
pub fn generate(bytes: usize) -> Result<(Schema, Vec<Batch>)> {
    let schema = Schema::strict(vec![
        Column::new("id", Primitive::Int64),
        Column::new("time", Primitive::Timestamp),
        Column::new("customer", Primitive::Uint64),
        Column::new("email", Primitive::Utf8),
        Column::new("city", Primitive::Utf8),
        Column::new("item", Primitive::Utf8),
        Column::new("quantity", Primitive::Int32),
        Column::new("price", Primitive::Double),
        Column::new("is_paid", Primitive::Bool),
        Column::new("note", Type::optional(Primitive::Utf8)),
    ]);
    let (mut random, mut batches, mut batch) = (fastrand::Rng::with_seed(1), Vec::new(), Batch::new(&schema));
    let (mut id, mut left) = (0, bytes);
    while left > 0 {
        let (customer, item) = (random.u64(..200_000), GOODS[random.usize(..GOODS.len())]);
        let (email, note) =
            (format!("customer{customer}@example.com"), format!("leave the {item} at door {}", id % 90));
        let cells = [
            Cell::Int64(id),
            Cell::Uint64(FIRST_MICROSECOND + id.cast_unsigned() * 250_000 + random.u64(..250_000)),
            Cell::Uint64(customer),
            Cell::String(email.as_bytes()),
            Cell::String(CITIES[customer as usize % CITIES.len()].as_bytes()),
            Cell::String(item.as_bytes()),
            Cell::Int64(random.i64(1..6)),
            Cell::Double(f64::from(random.u32(100..50_000)) / 100.0),
            Cell::Boolean(random.u8(..10) > 0),
            if random.u8(..4) == 0 { Cell::String(note.as_bytes()) } else { Cell::Null },
        ];
        batch.columns.iter_mut().zip(cells).try_for_each(|(column, cell)| column.push(cell)).map_err(Error::failed)?;
        (batch.rows, id) = (batch.rows + 1, id + 1);
        if batch.byte_size() >= left.min(BATCH_BYTES) {
            left = left.saturating_sub(batch.byte_size());
            batches.push(batch.take());
        }
    }
    Ok((schema, batches))
}
