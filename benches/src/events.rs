//! The table of the side-by-side runs: 20 mixed columns of web events, with nulls and composites.

use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::Schema;
use ytferry_model::yson;

const SCHEMA: &str = "[
    {name=id; type_v3=int64};
    {name=time; type_v3=timestamp};
    {name=user_id; type_v3=uint64};
    {name=session; type_v3=uuid};
    {name=email; type_v3={type_name=optional; item=utf8}};
    {name=kind; type_v3=string};
    {name=country; type_v3=string};
    {name=url; type_v3=utf8};
    {name=referrer; type_v3={type_name=optional; item=utf8}};
    {name=agent; type_v3=string};
    {name=status; type_v3=uint16};
    {name=bytes; type_v3=int64};
    {name=latency; type_v3=double};
    {name=price; type_v3={type_name=optional; item=double}};
    {name=quantity; type_v3={type_name=optional; item=int32}};
    {name=is_bot; type_v3=bool};
    {name=day; type_v3=date};
    {name=tags; type_v3={type_name=list; item=string}};
    {name=screen; type_v3={type_name=struct; members=[{name=width; type=int32}; {name=height; type=int32}]}};
    {name=extra; type_v3={type_name=optional; item=yson}};
]";
const WORDS: [&str; 12] =
    ["catalog", "search", "cart", "shoes", "garden", "offer", "music", "phones", "books", "travel", "account", "help"];
const AGENTS: [&str; 3] = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Firefox/128.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/126.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5) Safari/604.1",
];
const FIRST_MICROSECOND: u64 = 1_700_000_000_000_000;

pub fn schema() -> Schema {
    Schema::from_node(&yson::parse(SCHEMA).expect("the schema is YSON")).expect("the schema is valid")
}

/// Appends row `index` as a cluster stores it. A row depends on nothing but its index.
pub fn write_row(schema: &Schema, index: u64, out: &mut Vec<u8>) {
    let mut random = fastrand::Rng::with_seed(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (time, user) = (FIRST_MICROSECOND + index * 1000 + random.u64(..1000), random.u64(..5_000_000));
    let words: [&str; 6] = std::array::from_fn(|_| WORDS[random.usize(..WORDS.len())]);
    let session = fastrand::Rng::with_seed(index / 8).u128(..).to_le_bytes();
    let email = format!("{}{user}@example.com", words[0]);
    let url = format!("https://shop.example/{}/{}/{}", words[1], words[2], random.u32(..100_000));
    let referrer = format!("https://search.example/?q={}", words[3]);
    let tags = list(words[3..random.usize(3..=6)].iter().map(|word| Cell::String(word.as_bytes())));
    let screen = list([[1920, 1080], [390, 844], [1366, 768]][random.usize(..3)].map(Cell::Int64));
    let mut extra = vec![b'{'];
    wire::write_pair(&mut extra, b"experiment", Cell::Int64(random.i64(0..40)));
    extra.push(b'}');
    let nulls: [u8; 5] = std::array::from_fn(|_| random.u8(..100));
    let present = |which: usize, percent: u8, cell| if nulls[which] < percent { cell } else { Cell::Null };
    let cells = [
        Cell::Int64(index.cast_signed()),
        Cell::Uint64(time),
        Cell::Uint64(user),
        Cell::String(&session),
        present(0, 90, Cell::String(email.as_bytes())),
        Cell::String(["view", "click", "purchase", "scroll"][random.usize(..4)].as_bytes()),
        Cell::String(["DE", "US", "BR", "IN", "JP", "KE"][random.usize(..6)].as_bytes()),
        Cell::String(url.as_bytes()),
        present(1, 60, Cell::String(referrer.as_bytes())),
        Cell::String(AGENTS[random.usize(..AGENTS.len())].as_bytes()),
        Cell::Uint64([200, 200, 200, 304, 404][random.usize(..5)]),
        Cell::Int64(random.i64(0..200_000)),
        Cell::Double(f64::from(random.u16(..4000)) / 8.0),
        present(2, 30, Cell::Double(f64::from(random.u32(..50_000)) / 100.0)),
        present(3, 30, Cell::Int64(random.i64(1..10))),
        Cell::Boolean(random.u8(..20) == 0),
        Cell::Uint64(time / 86_400_000_000),
        Cell::Yson(&tags),
        Cell::Yson(&screen),
        present(4, 50, Cell::Yson(&extra)),
    ];
    out.push(b'{');
    schema.columns.iter().zip(cells).for_each(|(column, cell)| wire::write_pair(out, &column.name, cell));
    out.extend_from_slice(b"};");
}

fn list<'a>(items: impl IntoIterator<Item = Cell<'a>>) -> Vec<u8> {
    let mut list = vec![b'['];
    for item in items {
        wire::write_cell(&mut list, item);
        list.push(b';');
    }
    list.push(b']');
    list
}
