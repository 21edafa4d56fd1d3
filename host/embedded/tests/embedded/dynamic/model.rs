//! Random changes, compared with a map, while compaction goes on.

use std::collections::BTreeMap;

use ytferry_model::map;

use super::*;

#[test]
fn every_past_state_is_read_back_across_compactions() {
    let (cluster, mut random) = (keyed("enable_dynamic_store_read=%true"), fastrand::Rng::with_seed(6));
    let (mut table, mut history) = (BTreeMap::<i64, (Node, Node)>::new(), Vec::new());
    for step in 0..120 {
        let (kind, mut body) = (random.u8(..4), String::new());
        for _ in 0..random.usize(1..if step % 20 == 0 { 600 } else { 20 }) {
            let (key, text) = (random.i64(0..400), Node::from(format!("{step:0300}")));
            body += &match kind {
                0 => table.remove(&key).map_or(format!("{{k={key}}};"), |_| format!("{{k={key}u}};")),
                1 => {
                    table.entry(key).or_default().1 = Node::from(body.len() as i64);
                    format!("{{b={};k={key}}};", body.len())
                }
                _ => {
                    table.insert(key, (text.clone(), Node::ENTITY));
                    format!("{{k={key};a={text}}};")
                }
            };
        }
        let command = if kind == 0 { "delete_rows" } else { "insert_rows" };
        cluster.send(command, &format!("update=%{}", kind == 1), body).ok();
        history.extend((step % 17 == 0).then(|| (cluster.timestamp(), table.clone())));
    }
    eventually("runs are merged", || cluster.chunk_files().len() < 40);
    for (at, table) in history {
        let expected = |keys: std::ops::Range<i64>| -> Vec<Node> {
            table.range(keys).map(|(&k, (a, b))| map! { "k" => k, "a" => a.clone(), "b" => b.clone() }.into()).collect()
        };
        assert_eq!(cluster.read(&format!("<timestamp={at}u>{T}")), expected(0..400));
        let (low, high) = (random.i64(0..200), random.i64(200..400));
        assert_eq!(cluster.read(&format!("<timestamp={at}u>{T}[{low}:{high}]")), expected(low..high));
        let keys: String = (low..high).map(|key| format!("{{k={key}}};")).collect();
        assert_eq!(rows(cluster.send("lookup_rows", &format!("timestamp={at}u"), keys).ok().body), expected(low..high));
    }
}
