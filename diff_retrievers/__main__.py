from diff_retrievers.cli import main

raise SystemExit(main())
