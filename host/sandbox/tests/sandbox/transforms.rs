use futures::TryStreamExt;
use ytferry_engine::pipeline::Rows;

use crate::support::{Job, Log, Ranges, SCHEMALESS, assert_fails, built_in, rows, schema};

const PEOPLE: &str = "<unique_keys=%true>[
    {name=id; type=int64; required=%true; sort_order=ascending}; {name=name; type=utf8}; {name=age; type=uint8};
    {name=born; type=date}; {name=debt; type_v3={type_name=optional; item={type_name=decimal; precision=5; scale=2}}};
    {name=tags; type_v3={type_name=optional; item={type_name=list; item=utf8}}}]";
const PEOPLE_ROWS: &str = r#"
    {id=1; name="Ann"; age=34u; born=7305u; debt="\x80\x00\x04\xD2"; tags=[a;b]};
    {id=2; name="Жан 100%"; age=15u; born=14610u; tags=[]};
    {id=3}"#;

/// The rows that come out, cut down to some columns.
#[track_caller]
fn people(name: &str, options: &str, columns: &str) -> Vec<ytferry_model::yson::Node> {
    Job::new(PEOPLE).with(name, options).with("select", &format!("{{columns=[{columns}]}}")).run(PEOPLE_ROWS).unwrap()
}

#[test]
fn filter_follows_sql() {
    let cases: [(&str, &[i64]); 17] = [
        ("age >= 18", &[1]),
        ("not (age >= 18)", &[2]),
        ("age is null OR id = 1", &[1, 3]),
        ("age IS NOT NULL and not id == 1", &[2]),
        ("id in (1, 3.0)", &[1, 3]),
        ("age not in (15u)", &[1]),
        ("name like 'A%'", &[1]),
        ("name like '_ан%0\\\\%'", &[2]),
        ("name not like '%n'", &[2]),
        ("lower(name) = 'жан 100%' or length(`name`) = 3", &[1, 2]),
        ("born < '2000-01-01'", &[1]),
        ("debt > 12.33 and debt <= '12.34'", &[1]),
        ("id + 2 * 3 = 7 or -id % 2 = 0", &[1, 2]),
        ("age - 20 < 0", &[2]),
        ("coalesce(name, '?') || '!' = '?!'", &[3]),
        ("if(age > 18, id, 2) = 2", &[2, 3]),
        ("9007199254740993 > 9007199254740992.0 and %true", &[1, 2, 3]),
    ];
    for (expression, ids) in cases {
        let expected: String = ids.iter().map(|id| format!("{{id={id}}};")).collect();
        assert_eq!(people("filter", &format!("{{expression=\"{expression}\"}}"), "id"), rows(expected), "{expression}");
    }
}

#[test]
fn mistakes_show_at_planning() {
    let deep = format!("{{expression=\"{}1\"}}", "(".repeat(5000));
    let cases = [
        ("filter", r#"{expression="agee > 1"}"#, "at character 1: unknown column `agee`; did you mean `age`"),
        ("filter", r#"{expression="age > 'x'"}"#, "uint8 cannot be compared with utf8"),
        ("filter", r#"{expression="age = null"}"#, "write `is null`"),
        ("filter", r#"{expression="age + 1"}"#, "expected a condition"),
        ("filter", r#"{expression="age > 1 2"}"#, "at character 9: expected an operator"),
        ("filter", r#"{expression="born > 'soon'"}"#, "expected a date"),
        ("filter", r#"{expression="name = 'x"}"#, "the quote is not closed"),
        ("filter", &deep, "nested too deeply"),
        ("filter", r#"{expresion="1"}"#, "did you mean `expression`"),
        ("select", "{columns=[id;nam]}", "did you mean `name`"),
        ("select", "{columns=[id;id]}", "occurs twice"),
        ("drop", "{columns=[]}", "`columns` is empty"),
        ("drop", "{columns=[nam]}", "did you mean `name`"),
        ("rename", "{columns={name=age}}", "occurs twice"),
        ("cast", "{columns={age=integer}}", "integer"),
        ("cast", "{columns={tags=int64}}", "cannot be converted"),
        ("add", "{column=age;value=1}", "`replace = %true`"),
        ("add", "{column=x;value=300;type=int8}", "out of range for int8"),
        ("add", "{column=x}", "either `value` or `expression`"),
        ("explode", "{column=name}", "not a list"),
        ("extract", r#"{column=name;path="a";into=x}"#, "starts with /"),
        ("split", "{column=name;period=day}", "needs a date or a time"),
        ("regex_replace", r#"{columns=[name];pattern="(";replacement=""}"#, "unclosed group"),
        ("regex_replace", r#"{columns=[name];pattern="(a)";replacement="$1x"}"#, "no group `1x`"),
    ];
    for (name, options, message) in cases {
        assert_fails(Job::new(PEOPLE).try_with(built_in(name), options), &[name, message]);
    }
}

#[test]
fn the_sort_order_stays_only_while_it_is_true() {
    let keys = |name, options| {
        let job = Job::new(PEOPLE).with(name, options);
        (job.0.output_schema().key_columns().len(), job.0.output_schema().unique_keys)
    };
    assert_eq!(keys("filter", r#"{expression="id > 1"}"#), (1, true));
    assert_eq!(keys("rename", "{columns={id=key}}"), (1, true));
    assert_eq!(keys("explode", "{column=tags}"), (1, false));
    assert_eq!(keys("select", "{columns=[name;id]}"), (0, false));
    assert_eq!(keys("cast", "{columns={id=string}}"), (0, false));
    assert_eq!(keys("drop", "{columns=[id]}"), (0, false));
}

#[test]
fn columns_are_edited_without_a_schema_too() {
    let run = |name, options| Job::new(SCHEMALESS).with(name, options).run("{a=1;b=#;c=[2]};{c=3}");
    assert_eq!(run("select", "{columns=[a;b]}").unwrap(), rows("{a=1;b=#};{}"));
    assert_eq!(run("drop", "{columns=[c]}").unwrap(), rows("{a=1;b=#};{}"));
    assert_eq!(run("rename", "{columns={a=b;b=a}}").unwrap(), rows("{b=1;a=#;c=[2]};{c=3}"));
    assert_eq!(run("cast", "{columns={a=string}}").unwrap(), rows(r#"{a="1";b=#;c=[2]};{c=3}"#));
    assert_eq!(run("add", r#"{column=d;expression="a * 2"}"#).unwrap(), rows("{d=2;a=1;b=#;c=[2]};{d=#;c=3}"));
    assert_fails(run("rename", "{columns={a=c}}"), &["row #0", "already has a column"]);
    assert_fails(run("explode", "{column=c}"), &["row #1", "not a list"]);
}

#[test]
fn cast_is_exact_or_the_row_is_bad() {
    let cast = |from: &str, value: &str, to: &str| {
        let job = Job::new(&format!("[{{name=v;type_v3={from}}}]")).with("cast", &format!("{{columns={{v={to}}}}}"));
        job.run(&format!("{{v={value}}}"))
    };
    let numbers = "{type_name=list;item=double}";
    let good = [
        ("string", r#""-17""#, "int8", "-17"),
        ("double", "3.", "uint64", "3u"),
        ("bool", "%true", "int64", "1"),
        ("string", r#""2024-01-31""#, "date", "19753u"),
        ("date", "1u", "timestamp", "86400000000u"),
        ("int64", "60", "datetime", "60u"),
        ("datetime", "60u", "int64", "60"),
        ("datetime", "60u", "utf8", r#""1970-01-01T00:01:00Z""#),
        ("string", r#""12.34""#, "{type_name=decimal;precision=5;scale=2}", r#""\x80\x00\x04\xD2""#),
        ("{type_name=list;item=int8}", "[1;2]", numbers, "[1.;2.]"),
        ("{type_name=struct;members=[{name=x;type=int8}]}", "[1]", "json", r#""{\"x\":1}""#),
    ];
    for (from, value, to, expected) in good {
        assert_eq!(cast(from, value, to).unwrap(), rows(format!("{{v={expected}}}")), "{from} to {to}");
    }
    let bad = [
        ("int64", "300", "int8"),
        ("double", "1.5", "int64"),
        ("int64", "9007199254740993", "double"),
        ("datetime", "60u", "date"),
        ("string", r#""\xFF""#, "utf8"),
        ("string", r#""{""#, "json"),
        (numbers, "[%nan]", "json"),
    ];
    for (from, value, to) in bad {
        assert_fails(cast(from, value, to), &["transform cast, row #0", "column \"v\""]);
    }
}

#[test]
fn add_explode_and_regex_replace() {
    let constant = people("add", r#"{column=day;value="1970-01-03";type=date}"#, "day");
    assert_eq!(constant, rows("{day=2u};{day=2u};{day=2u}"));
    assert_eq!(people("add", r#"{column=x;expression="age * 1.5"}"#, "x"), rows("{x=51.};{x=22.5};{x=#}"));
    assert_fails(
        Job::new(PEOPLE).with("add", r#"{column=x;expression="6 / (id - 2)"}"#).run(PEOPLE_ROWS),
        &["row #1", "zero"],
    );

    let exploded = people("explode", "{column=tags;into=tag}", "id;tag");
    assert_eq!(exploded, rows("{id=1;tag=a};{id=1;tag=b};{id=2;tag=#};{id=3;tag=#}"));
    assert_eq!(people("explode", "{column=tags;drop_empty=%true}", "tags"), rows("{tags=a};{tags=b}"));

    let replaced = people("regex_replace", r#"{columns=[name];pattern="(\\w)\\w+";replacement="${1}."}"#, "name");
    assert_eq!(replaced, rows(r#"{name="A."};{name="Ж. 1.%"};{name=#}"#));
}

#[test]
fn extract_reads_json_and_yson() {
    let extract = |value: &str, options: &str| {
        let job = Job::new(SCHEMALESS).with("extract", &format!("{{column=v;into=x;{options}}}"));
        job.with("select", "{columns=[x]}").run(&format!("{{v={value}}}"))
    };
    let json = r#""{\"a\": [1, {\"b/c\": \"\\u044f\"}], \"big\": 123456789012345678901234567890}""#;
    assert_eq!(extract(json, r#"path="/a""#).unwrap(), rows(r#"{x=[1;{"b/c"="я"}]}"#));
    assert_eq!(extract(json, r#"path="/a/1/b~1c";type=utf8"#).unwrap(), rows(r#"{x="я"}"#));
    assert_eq!(extract(json, r#"path="/a/7";type=int64"#).unwrap(), rows("{x=#}"));
    assert_eq!(extract(json, r#"path="/big";type=string"#).unwrap(), rows(r#"{x="123456789012345678901234567890"}"#));
    assert_fails(extract(json, r#"path="/big""#), &["more than 64 bits"]);
    assert_fails(extract(r#""{a=1}""#, r#"path="/a""#), &["not JSON"]);
    assert_eq!(extract(r#""{a=1}""#, r#"path="/a";format=yson;type=uint8"#).unwrap(), rows("{x=1u}"));
    assert_eq!(extract("{a=[5]}", r#"path="/a/0""#).unwrap(), rows("{x=5}"));
    for (path, found) in [("/a/1/b", "7"), ("/a/0", "5"), ("/a/2", "#"), ("/c/d", "#"), ("/a/0/b", "#"), ("/u", "3")] {
        let extracted = extract("{a=[5;{b=7}];u=3u}", &format!("path={path:?};type=int64"));
        assert_eq!(extracted.unwrap(), rows(format!("{{x={found}}}")), "{path}");
    }
}

#[test]
fn split_labels_rows_and_later_transforms_keep_the_labels() {
    let labels = |options| {
        let job = Job::new(PEOPLE).with("split", options).with("filter", r#"{expression="id != 2"}"#);
        let batches = job.0.into_batches(
            ytferry_engine::pipeline::Venue::Here,
            std::sync::Arc::new(Ranges::new(&[PEOPLE_ROWS])),
            Default::default(),
        );
        let read =
            async { batches.read(0, ytferry_engine::pipeline::Order::Any).await?.try_collect::<Vec<Rows>>().await };
        tokio::runtime::Runtime::new().unwrap().block_on(read).map(|all| {
            let labels = all.iter().flat_map(|rows| rows.batch.labels.as_ref().unwrap().iter());
            labels.map(|label| String::from_utf8_lossy(label).into_owned()).collect::<Vec<_>>()
        })
    };
    assert_eq!(labels("{column=id}").unwrap(), ["1", "3"]);
    assert_eq!(labels("{column=born;period=month;null_table=unknown}").unwrap(), ["1990-01", "unknown"]);
    assert_fails(labels("{column=name}"), &["row #2", "`null_table`"]);
}

#[test]
fn a_rejected_row_is_logged_as_it_was_in_the_source() {
    let log = Log::default();
    let table = "[{name=n;type=string};{name=p;type_v3={type_name=struct;members=[{name=x;type=int64}]}}]";
    let job = Job::new(table).with("filter", r#"{expression="n != '0'"}"#).with("drop", "{columns=[p]}");
    let job = job.with("cast", "{columns={n=int64}}").rejecting(&log, 5);
    assert_eq!(*job.0.output_schema(), schema("[{name=n;type=int64}]"));
    assert_eq!(job.run(r#"{n="0";p=[0]};{n=x;p=[1]};{n="2";p=[2]}"#).unwrap(), rows("{n=2}"));
    let records = log.0.lock().unwrap();
    assert_eq!((records.len(), records[0].get("row_index").unwrap().as_u64()), (1, Some(1)));
    assert_eq!(records[0].get("row"), rows("{n=x;p={x=1}}").first());
}
