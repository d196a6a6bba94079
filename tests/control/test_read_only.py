import pytest

from teamster.control.read_only import is_read_only


@pytest.mark.parametrize(
    "line",
    [
        *("ls -la *.py", "cat a | grep b | sort -u | uniq -c", "cd src && git status", "git -C a log --oneline -5"),
        *("sed -n '1,20p' a", "sed 's/a/b/g' a", "find . -name '*.py'", "rg -n a src/*.py 2>/dev/null", "wc -l < a"),
        *("bash -lc 'git diff'", "git branch -a", "for f in a b; do cat $f; done", "/bin/ls", "[ -f a ] && cat a"),
    ],
)
def test_lines_that_only_look(line):
    assert is_read_only(line)


@pytest.mark.parametrize(
    "line",
    [
        *("", "touch a", "ls; touch a", "ls > a", "ls >> a", "cat $(touch a)", "./ls", "PATH=. ls", "sudo ls", "$a"),
        *("find . -delete", "find . -exec ls {} +", "find . -fprint a", "find . $a", "find *", "ls | tee a", "ls '"),
        *("sed -i s/a/b/ c", "sed s/a/b/ c -i", "sed 'w a' b", "sed s/a/b/e c", "sed -e p -e 'w a'", "sed -f a"),
        *("sort -o a b", "sort -uoa b", "sort --out=a b", "uniq a b", "tree -o a", "date -s now", "printf -v PATH a"),
        *("git -c a=b status", "git diff --output=a", "git grep -Oa b", "git branch a", "git branch -D a", "git tag a"),
        *("git config a b", "git stash", "rg --pre a b", "cat a | sh", "env -S 'touch a'", "time -o a ls", "nohup ls"),
        *("export PATH=.; ls", "awk 1 a", "python -c 1", "cat <<E >a\nb\nE", "echo $((a))"),
    ],
)
def test_lines_that_may_change_something(line):
    assert not is_read_only(line)
