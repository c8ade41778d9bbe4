//! Wishes in, options out.

use super::*;
use Level::{Read, Write};

fn dir(path: &str) -> Place {
    Place::at(path, Kind::Directory)
}

fn file(path: &str) -> Place {
    Place::at(path, Kind::File)
}

fn linked(place: Place, link: &str, target: &str) -> Place {
    Place { links: vec![(link.into(), target.into())], ..place }
}

fn granted<const N: usize>(grants: [(&str, Level); N]) -> Wishes {
    let shares = grants.map(|(path, level)| (dir(path), Share::Granted(level))).into();
    Wishes { shares, private: vec![("/run".into(), Mount::Empty)], ..Wishes::default() }
}

fn options(wishes: &Wishes) -> Result<String> {
    let arguments = Plan::share(wishes).restrict(wishes)?.arguments(7.., None);
    let line = arguments.join(" ".as_ref()).into_string().unwrap();
    Ok(line.replace("--remount-ro / ", ""))
}

/// The options, apart from the one that every plan without the host's root has.
#[track_caller]
fn check(wishes: &Wishes, expected: &str) {
    assert_eq!(options(wishes).unwrap().trim_end_matches(" --remount-ro /"), expected);
}

#[test]
fn without_grants_the_root_is_empty_and_read_only() {
    assert_eq!(options(&granted([])).unwrap(), "--remount-ro /");
}

#[test]
fn a_grant_is_mounted_only_where_it_opens_more() {
    for (wishes, expected) in [
        (granted([("/h/w", Write), ("/h", Read)]), "--ro-bind /h /h --bind /h/w /h/w"),
        (granted([("/h/w", Read), ("/h", Write)]), "--bind /h /h"),
        (granted([("/h", Write), ("/h", Read)]), "--bind /h /h"),
        (granted([("/h", Read), ("/h-old", Read)]), "--ro-bind /h /h --ro-bind /h-old /h-old"),
        (granted([("/", Read), ("/usr", Read)]), "--ro-bind / / --tmpfs /run --remount-ro /run"),
        (
            granted([("/", Read), ("/run/a", Read)]),
            "--ro-bind / / --tmpfs /run --ro-bind /run/a /run/a --remount-ro /run",
        ),
    ] {
        check(&wishes, expected);
    }
}

#[test]
fn a_read_only_setting_narrows_what_is_around_it_but_not_a_grant_inside() {
    let mut wishes = granted([("/h", Write), ("/h/src/w", Write)]);
    wishes.shares.push((dir("/h/src"), Share::Configured(Read)));
    check(&wishes, "--bind /h /h --ro-bind /h/src /h/src --bind /h/src/w /h/src/w");
}

#[test]
fn links_and_generated_files_appear_only_where_the_host_does_not() {
    let mut wishes = granted([("/usr", Read)]);
    wishes.shares.push((linked(dir("/usr/bin"), "/bin", "usr/bin"), Share::Granted(Read)));
    wishes.fillers =
        ["/etc/passwd", "/usr/x"].map(|path| (path.into(), Mount::File(Content::Bytes(Vec::new())))).into();
    check(&wishes, "--symlink usr/bin /bin --file 7 /etc/passwd --ro-bind /usr /usr");
}

#[test]
fn a_mask_pins_the_writable_directories_above_it() {
    let hidden = || vec![file("/w/a/b/key"), Place::at("/w/missing", Kind::Missing), file("/elsewhere")];
    let mask = "--ro-bind /dev/null /w/a/b/key";
    check(&Wishes { hidden: hidden(), ..granted([("/w", Read)]) }, &format!("--ro-bind /w /w {mask}"));
    let pinned = format!("--bind /w /w --bind /w/a /w/a --bind /w/a/b /w/a/b {mask}");
    check(&Wishes { hidden: hidden(), ..granted([("/w", Write)]) }, &pinned);
}

#[test]
fn protection_applies_only_to_what_could_be_written() {
    let protected = || vec![dir("/w/.git/hooks"), dir("/secret"), dir("/w")];
    let wishes = |level| Wishes { protected: protected(), anchors: vec![dir("/w")], ..granted([("/w", level)]) };
    check(&wishes(Read), "--ro-bind /w /w");
    check(&wishes(Write), "--bind /w /w --bind /w/.git /w/.git --ro-bind /w/.git/hooks /w/.git/hooks");
}

#[test]
fn a_setting_reaches_into_a_credential_store_but_never_into_a_seal() {
    let mut wishes = granted([("/h", Read)]);
    wishes.shares.push((file("/h/d/f"), Share::Configured(Read)));
    wishes.credentials = vec![dir("/h/d")];
    check(&wishes, "--ro-bind /h /h --perms 0111 --tmpfs /h/d --ro-bind /h/d/f /h/d/f --remount-ro /h/d");
    wishes.sealed = vec![dir("/h/d")];
    check(&wishes, "--ro-bind /h /h --perms 0000 --tmpfs /h/d --remount-ro /h/d");
}

#[test]
fn a_cache_leaves_no_mount_point_on_the_host() {
    let mut wishes = granted([]);
    wishes.shares.push((Place::at("/h/.npm", Kind::Missing), Share::Cache("/s/npm".into())));
    check(&wishes, "--bind /s/npm /h/.npm");
    wishes.shares.push((dir("/h"), Share::Granted(Read)));
    check(&wishes, "--ro-bind /h /h");
}

#[test]
fn what_mounts_cannot_ensure_is_refused() {
    let behind_link = || vec![linked(dir("/d/c/own"), "/h/.config", "/d/c")];
    let many = (0..=MOST_MASKS).map(|number| file(&format!("/h/{number}"))).collect();
    for (wishes, part) in [
        (Wishes { sealed: behind_link(), ..granted([("/h", Write)]) }, "link /h/.config be replaced"),
        (Wishes { sealed: vec![Place::at("/h/own", Kind::Missing)], ..granted([("/h", Write)]) }, "/h/own be created"),
        (Wishes { hidden: many, ..granted([("/h", Read)]) }, "201 files are hidden"),
        (granted([("/run", Read)]), "/run cannot be shared"),
    ] {
        let message = options(&wishes).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
    check(&Wishes { sealed: behind_link(), ..granted([("/h", Read)]) }, "--ro-bind /h /h");
}

#[test]
fn nothing_writable_is_mounted_on_an_overlay() {
    let wishes = Wishes {
        hidden: vec![file("/w/a/key"), file("/w/gone/key")],
        protected: vec![dir("/w/.git/hooks")],
        anchors: vec![dir("/w"), dir("/w/inner")],
        ..granted([("/w", Write)])
    };
    let mut plan = Plan::share(&wishes).restrict(&wishes).unwrap();
    plan.stage("/w".as_ref(), &Overlay { upper: "/u".into(), work: "/k".into() }, &|path| path.starts_with("/w/gone"));
    assert_eq!(
        plan.arguments(7.., None).join(" ".as_ref()),
        "--overlay-src /w --overlay /u /k /w --ro-bind /w/.git/hooks /w/.git/hooks --ro-bind /dev/null /w/a/key \
         --remount-ro /"
    );
}
