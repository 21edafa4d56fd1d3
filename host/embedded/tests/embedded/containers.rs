//! The `z-` container, in both directions.

use ytferry_embedded::Options;

use crate::harness::*;

fn cluster() -> Cluster {
    let cluster = Cluster::with(Options { failed_write_lock_hold: std::time::Duration::ZERO, ..Options::default() });
    cluster.create("table", "//tmp/t", &format!("schema={NUMBERED}")).ok();
    cluster
}

fn write(cluster: &Cluster, encoding: &str, body: &[u8]) -> Reply {
    cluster.command("PUT", "write_table", "path=\"//tmp/t\"", &[("Content-Encoding", encoding)], body)
}

fn read(cluster: &Cluster, path: &str, encoding: &str) -> Reply {
    cluster.command(
        "GET",
        "read_table",
        &format!("path={path:?};output_format={STORED}"),
        &[("Accept-Encoding", encoding)],
        b"",
    )
}

fn decoded(reply: Reply) -> Vec<u8> {
    records(&reply.ok().body).into_iter().flat_map(|(_, _, decoded)| decoded).collect()
}

#[test]
fn plain_zstd_is_refused_and_so_are_block_codecs_on_request() {
    let cluster = cluster();
    assert_eq!(write(&cluster, "zstd", b"").status, 415);
    assert_eq!(read(&cluster, "//tmp/t", "zstd").status, 415);
    assert_eq!(read(&cluster, "//tmp/t", "*").status, 415);
    let refusing = Cluster::with(Options { refuse_block_codecs: true, ..Options::default() });
    assert_eq!(read(&refusing, "//tmp/t", "z-zstd_3").status, 415);
    assert_eq!(write(&refusing, "z-zstd_3", b"").status, 415);
}

#[test]
fn codec_ids_follow_the_level_and_an_empty_table_is_the_terminator() {
    let cluster = cluster();
    for (name, id) in
        [("zstd_1", 55019), ("zstd08_3", 23308), ("zstd_10", 2165), ("zstd_22", 34441), ("zstd_fast_1", 0x1989)]
    {
        let empty_frame = hex::decode("28b52ffd2000010000").unwrap();
        assert_eq!(read(&cluster, "//tmp/t", &format!("z-{name}")).ok().body, record(id, &empty_frame, 0));
    }
    write(&cluster, "z-zstd_1", &container(b"{k=1}", 100)).fails_saying("incorrect stream codec");
}

#[test]
fn a_missing_terminator_fails_and_an_early_one_truncates_silently() {
    let cluster = cluster();
    let first = container(b"{k=1};", 100);
    write(&cluster, "z-zstd_3", b"").fails_saying("without a terminator");
    write(&cluster, "z-zstd_3", &first[..first.len() - 10]).fails_saying("without a terminator");
    write(&cluster, "z-zstd_3", &[first, container(b"{k=2};", 100)].concat()).ok();
    assert_eq!(cluster.read("//tmp/t"), rows("{k=1;v=#}"));
}

#[test]
fn a_record_must_hold_exactly_what_it_declares_and_at_most_128_mib() {
    let cluster = cluster();
    let frame = zstd::bulk::compress(b"{k=1};", 1).unwrap();
    let body = |frame: &[u8], decoded| [record(ZSTD_3, frame, decoded), container(b"", 1)].concat();
    write(&cluster, "z-zstd_3", &body(&frame, 5)).fails_saying("Broken block");
    write(&cluster, "z-zstd_3", &body(&frame, 7)).fails_saying("Broken block");
    write(&cluster, "z-zstd_3", &body(&frame[..frame.len() - 1], 6)).fails_saying("Broken block");
    write(&cluster, "z-zstd_3", &body(&frame, (128 << 20) + 1)).fails_saying("more than the limit");
    write(&cluster, "z-zstd_3", &body(&[frame, zstd::encode_all(&b"{k=2}"[..], 1).unwrap()].concat(), 11)).ok();
    assert_eq!(cluster.get("//tmp/t/@row_count"), y("2"));
}

#[test]
fn plain_input_comes_back_in_frames_of_32_kib() {
    let cluster = cluster();
    let data = numbered_rows(0..5000);
    write(&cluster, "identity", &data).ok();
    let sizes: Vec<_> = records(&read(&cluster, "//tmp/t", "z-zstd_3").body).iter().map(|it| it.2.len()).collect();
    assert_eq!(sizes, data.chunks(32 << 10).map(<[u8]>::len).chain([0]).collect::<Vec<_>>());
}

#[test]
fn canonical_frames_are_kept_and_only_the_edges_of_a_range_are_cut_again() {
    let cluster = cluster();
    let body = container(&numbered_rows(0..20_000), 100_000);
    write(&cluster, "z-zstd_3", &body).ok();
    let written = records(&body[..body.len() - 10]);
    assert_eq!(records(&read(&cluster, "//tmp/t", "z-zstd_3").body)[..written.len()], written);

    let range = read(&cluster, "//tmp/t[#1000:#19990]", "z-zstd_3");
    assert_eq!(records(&range.body).iter().filter(|record| written.contains(record)).count(), written.len() - 2);
    assert_eq!(decoded(range), numbered_rows(1000..19_990));
}

#[test]
fn any_cut_and_any_mix_of_spellings_gives_the_same_rows() {
    let cluster = cluster();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let (count, desired_chunk_size) = (random.i64(1..9000), random.u64(1..200_000));
        let irregular = random.i64(0..=count);
        let mut data = numbered_rows(0..irregular);
        rows(numbered_rows(irregular..count)).iter().for_each(|row| data.extend(format!(" {row};").bytes()));
        let parameters = format!("path=\"//tmp/t\";table_writer={{desired_chunk_size={desired_chunk_size}}}");
        let body = container(&data, random.usize(500..90_000));
        cluster.command("PUT", "write_table", &parameters, &[("Content-Encoding", "z-zstd_3")], &body).ok();

        let start = random.i64(0..count);
        let end = random.i64(start..=count);
        assert!(decoded(read(&cluster, "//tmp/t", "z-zstd_3")) == numbered_rows(0..count));
        assert!(decoded(read(&cluster, &format!("//tmp/t[#{start}:#{end}]"), "z-zstd_3")) == numbered_rows(start..end));
        assert!(read(&cluster, &format!("//tmp/t[{start}:{end}]"), "identity").body == numbered_rows(start..end));
    }
}

#[test]
fn framing_sits_inside_compression_and_breaks_a_relay() {
    let cluster = cluster();
    cluster.write("//tmp/t", numbered_rows(0..1)).ok();
    let headers = [("Accept-Encoding", "z-zstd_3"), ("X-YT-Accept-Framing", "1")];
    let framed = cluster.command("GET", "read_table", "path=\"//tmp/t\"", &headers, b"");
    assert_eq!(framed.headers["x-yt-framing"], "1");
    assert_eq!(write(&cluster, "z-zstd_3", &framed.body).status, 400);
    let row = numbered_rows(0..1);
    assert_eq!(decoded(framed), [&[2, 1], &(row.len() as u32).to_le_bytes()[..], &row].concat());
}

#[test]
fn files_are_read_by_offset_appended_to_and_hashed() {
    let cluster = cluster();
    let data = numbered_rows(0..5000);
    cluster.create("file", "//tmp/f", "").ok();
    let body = container(&data, 50_000);
    cluster.command("PUT", "write_file", "path=\"//tmp/f\"", &[("Content-Encoding", "z-zstd_3")], &body).ok();
    cluster.put("write_file", "path=\"<append=%true>//tmp/f\"", "tail").ok();
    let part =
        cluster.command("GET", "read_file", "path=\"//tmp/f\";offset=7", &[("Accept-Encoding", "z-zstd_3")], b"");
    assert!(decoded(part) == [&data[7..], b"tail"].concat());
    assert_eq!(cluster.query("read_file", "path=\"//tmp/f[#1:#2]\";offset=3;length=4").body, data[3..7]);
    assert!(!cluster.exists("//tmp/f/@md5"));

    cluster.put("write_file", "path=\"//tmp/f\";compute_md5=%true", "a").ok();
    cluster.put("write_file", "path=\"<append=%true>//tmp/f\";compute_md5=%true", "bc").ok();
    assert_eq!(cluster.text("//tmp/f/@md5"), "900150983cd24fb0d6963f7d28e17f72");
}
