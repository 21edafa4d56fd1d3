use std::sync::Arc;

use async_trait::async_trait;
use ytferry_engine::tree::{Visited, Visitor, walk};
use ytferry_engine::{Error, Result, Run};

/// Three levels of ten; a node is its digits.
struct Digits;

#[async_trait]
impl Visitor for Digits {
    type Node = String;

    fn name(&self, node: &String) -> String {
        format!("/{node}")
    }

    fn may_have_children(&self, node: &String) -> bool {
        node.len() < 3
    }

    async fn visit(&self, node: &String) -> Result<Visited<String>> {
        match node.as_str() {
            "42" | "777" => Err(Error::failed("denied")),
            _ if node.len() < 3 => Ok(Visited::Children((0..10).map(|digit| format!("{node}{digit}")).collect())),
            _ => Ok(Visited::Copied),
        }
    }
}

#[tokio::test]
async fn failed_nodes_are_named_while_the_others_finish() {
    let run = Run::default();
    let error = walk(&run, Arc::new(Digits), vec![String::new()]).await.unwrap_err();
    assert_eq!(error.message, "2 of 1101 nodes failed");
    let mut report = run.report();
    report.notes.sort();
    assert_eq!((report.copied_nodes, report.notes), (989, vec!["/42: denied".to_owned(), "/777: denied".to_owned()]));
}

#[tokio::test]
async fn a_lone_node_fails_with_its_own_error() {
    let error = walk(&Run::default(), Arc::new(Digits), vec!["777".to_owned()]).await.unwrap_err();
    assert_eq!(error.message, "/777: denied");
}
