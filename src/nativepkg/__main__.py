from nativepkg.cli.main import main

raise SystemExit(main())
