mkdir deploy
